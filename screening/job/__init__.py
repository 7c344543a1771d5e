"""One run over an archive: plan, screen, record."""
