"""Networks and their decoding."""
