"""Environments whose actions are calls of tools, and how they are explored without an expert."""
