"""Encoders of a pair of clips. Each has one file here and one in `configs/encoder/`."""
