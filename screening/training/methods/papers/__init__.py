"""Training for the published methods and their baselines."""
