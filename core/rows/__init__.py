"""Streams the rows of a user's table: JSON Lines, JSON, CSV, TSV, Parquet or Excel, packed or not.

`core.tables` reads logs with it, and `core.datafiles` a benchmark's data.
"""
