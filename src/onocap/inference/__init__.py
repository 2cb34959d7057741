"""Loading a stored model and applying it to new audio."""
