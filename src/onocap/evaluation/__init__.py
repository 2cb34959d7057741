"""Predictions, controls and scores of a trained model."""
