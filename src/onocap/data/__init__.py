"""Corpora, splits, synthesis and dataset curation."""
