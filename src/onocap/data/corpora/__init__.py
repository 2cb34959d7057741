"""One loader for each value of `data=`. Every loader returns a `Corpus`."""
