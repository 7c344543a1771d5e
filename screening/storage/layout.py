"""The names in a results folder."""

from urllib.parse import quote

FORMAT = 2

STATE = "screening-results.json"
IMAGES, LESIONS, HISTORY = "images", "lesions", "history"
RUNS, MODELS, RECEIPTS, REPORT = "runs", "models", "receipts", "report"
COMMITS, STAGING = "commits", "staging"
INDEX = f"{COMMITS}/index"
"""For each part of `images`, one with the few columns that plan a run, and that repair a loss."""
OVERWRITTEN = f"{COMMITS}/overwritten"
"""Likewise for `history`, with only the rows whose photographs still bear on a visit."""
WAITING = f"{COMMITS}/waiting"
"""The files that were listed and have no row of their own yet. It has one part."""
WAITING_PART = "files.parquet"

REPORT_MARK = "screening-report.css"
"""The first file of a report that is written, by which one is known wherever it lies."""

TABLES = (IMAGES, LESIONS, HISTORY)
ALL_TABLES = (*TABLES, INDEX, OVERWRITTEN, WAITING)
SUBFOLDERS = (*TABLES, RUNS, MODELS, RECEIPTS, REPORT, COMMITS, STAGING)


def model_file(label: str) -> str:
    return f"{MODELS}/{quote(label, safe='@', errors='replace')}.safetensors"
