"""What training works on: rows, batches, their advantages and losses, and checkpoints."""
