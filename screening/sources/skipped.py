"""Names that are known not to be photographs. Any other file gets a row, whatever it holds."""

from screening.storage.locations import name_of

SYSTEM_FILES = frozenset({
    "thumbs.db", "ehthumbs.db", ".ds_store", ".gitignore", ".gitkeep", "dicomdir", "_success",
})  # fmt: skip
SIDECARS = (".xml", ".xmp", ".json", ".yaml", ".yml", ".ini", ".md5", ".sha256", ".crc", ".lnk")
DOCUMENTS = (".txt", ".md", ".log", ".pdf", ".rtf", ".doc", ".docx", ".odt")
TABLES = (".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet")
UNFINISHED_COPIES = (".part", ".partial", ".filepart", ".crdownload")
SUFFIXES = (*SIDECARS, *DOCUMENTS, *TABLES, *UNFINISHED_COPIES)

SYSTEM_FOLDERS = frozenset({
    ".git", ".snapshot", ".snapshots", ".zfs", ".trash", ".trashes", ".spotlight-v100",
    ".fseventsd", ".appledouble", "__macosx", "@eadir", "#recycle", "$recycle.bin", "lost+found",
    "system volume information",
})  # fmt: skip


def is_skipped_file(path: str) -> bool:
    name = name_of(path).lower()
    return name in SYSTEM_FILES or name.startswith("._") or name.endswith(SUFFIXES)


def is_skipped_folder(path: str) -> bool:
    return name_of(path).lower() in SYSTEM_FOLDERS
