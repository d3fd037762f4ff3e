"""What `--executor ray` runs on. Nothing here is public."""
