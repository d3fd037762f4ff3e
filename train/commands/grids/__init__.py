"""Grids of training runs: arms by seeds, where each cell is an ordinary run folder."""
