"""Runs every command the same way: its folder, its budget, its jobs and its reports."""
