"""Recorded conversations with tool calls: one small reader for each format, onto one record."""
