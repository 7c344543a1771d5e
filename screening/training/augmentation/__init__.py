"""Ways to vary, degrade and draw the pictures that a network is shown."""
