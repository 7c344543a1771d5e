"""A report's size unless told otherwise. Apart, so that `--help` need not import the rest."""

LIMIT = 100
"""Images on each list: more than a grader reviews at one sitting."""

SAMPLE = 20
"""Cleared images to check."""
