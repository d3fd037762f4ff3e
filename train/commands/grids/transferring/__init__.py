"""`transfer`: training in a twin against training natively."""
