"""A training run's reports, derived from its records. None of it needs torch."""
