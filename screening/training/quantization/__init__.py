"""Rounds a model's networks to 8 bits, and stores them in its file as one graph."""
