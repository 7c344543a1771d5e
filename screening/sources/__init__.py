"""Which files a run covers, and whose eyes they show."""
