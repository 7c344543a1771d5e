"""What a worker does with a file, with or without Ray."""
