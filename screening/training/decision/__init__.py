"""Fits the heads, thresholds and lesion rules of a model."""
