"""Ray, TRL, verl and OpenEnv. Each is imported by its own name, and needs its own extra."""
