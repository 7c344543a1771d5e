"""The `screening` command: one module for each subcommand."""
