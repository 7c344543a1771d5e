"""The names in a results folder."""

FORMAT = 1

STATE = "screening-results.json"
IMAGES, LESIONS, HISTORY = "images", "lesions", "history"
RUNS, MODELS, RECEIPTS, REPORT = "runs", "models", "receipts", "report"
COMMITS, STAGING = "commits", "staging"

TABLES = (IMAGES, LESIONS, HISTORY)
SUBFOLDERS = (*TABLES, RUNS, MODELS, RECEIPTS, REPORT, COMMITS, STAGING)
