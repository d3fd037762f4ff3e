"""Twins that `fit` made: their folders, their views of an episode and their banks of examples."""
