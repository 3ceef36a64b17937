"""Predictions from a published model."""
