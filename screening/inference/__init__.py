"""The way from a file to its findings, on any hardware."""
