"""`compare`: methods and settings against one another, on one budget."""
