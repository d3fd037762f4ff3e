"""The model being trained: loading, scoring, sampling and optimising."""
