"""TauRetail: customer service for an online shop, by tau2-bench's rules."""
