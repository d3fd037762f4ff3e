"""Fits a twin to native transitions, and repairs it with the checker's counterexamples."""
