"""The fixed-state intervention: the same turns, scored under each teacher context."""
