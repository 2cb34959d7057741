"""Seeded synthesis of sounds and changes, with rule-based labels."""
