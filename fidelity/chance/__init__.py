"""Compares a twin with an environment that has chance or hidden state, by distribution."""
