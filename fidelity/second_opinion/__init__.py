"""What becomes of replies that the rules leave undecided: a model's opinion, and labels."""
