"""Pictures and pages for the people who review the results."""
