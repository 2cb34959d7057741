"""Kana, phonemes, caption templates and vocabularies."""
