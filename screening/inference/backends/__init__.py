"""What runs a model's networks, for each kind of hardware."""
