"""Builds a small model and tokenizer for a benchmark, so that a CPU can train in minutes."""
