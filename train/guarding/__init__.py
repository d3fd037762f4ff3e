"""Learns a guard from twin episodes that are replayed natively."""
