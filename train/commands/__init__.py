"""The commands `train`, `fit`, `compare` and `transfer`."""
