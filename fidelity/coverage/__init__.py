"""Finds the episodes that a learning agent will meet and that a check has not met yet."""
