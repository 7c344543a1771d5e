"""The names in a results folder."""

FORMAT = 1

STATE = "screening-results.json"
IMAGES, LESIONS, HISTORY = "images", "lesions", "history"
RUNS, MODELS, RECEIPTS, REPORT = "runs", "models", "receipts", "report"
COMMITS, STAGING = "commits", "staging"

REPORT_MARK = "screening-report.css"
"""The first file of a report that is written, by which one is known wherever it lies."""

TABLES = (IMAGES, LESIONS, HISTORY)
SUBFOLDERS = (*TABLES, RUNS, MODELS, RECEIPTS, REPORT, COMMITS, STAGING)
