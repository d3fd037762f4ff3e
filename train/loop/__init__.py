"""The one training loop, with what it is built from and what it records."""
