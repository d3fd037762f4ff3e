"""Training in several processes. Rank 0 runs the loop, and the others obey it.

See docs/how-to/gpus.md.
"""
