"""Where a check's native episodes come from: a live environment, or a log."""
