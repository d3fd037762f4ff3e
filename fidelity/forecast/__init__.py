"""The forecast: a small learner is trained in the twin, and then plays natively."""
