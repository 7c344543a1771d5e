"""The results folder, and the commits that keep it whole."""
