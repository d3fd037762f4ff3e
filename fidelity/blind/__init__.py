"""What a twin of tools can know without the hidden state: shapes, and what was already shown."""
