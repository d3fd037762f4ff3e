"""BFCL's multi-turn categories, played on upstream's own classes."""
