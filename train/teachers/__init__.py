"""The privileged text that turns the policy into its own teacher. None of it needs torch."""
