"""The two published methods, and their baselines."""
