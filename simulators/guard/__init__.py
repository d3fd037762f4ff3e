"""Guarded twins, which refuse the kinds of step that the twin gets wrong in the agent's favour."""
