"""The listing, minus what is done."""
