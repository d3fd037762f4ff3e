"""Derives a check's reports from its stored records."""
