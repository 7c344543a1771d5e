"""Labelled images, in the forms that training holds them."""
