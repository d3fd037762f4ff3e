"""Gives each pair of steps, native's and the twin's, one label."""
