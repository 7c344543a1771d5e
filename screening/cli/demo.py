"""`screening demo`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

SHOWN = {
    "images": "parse_filename(path) AS file, action, reason, "
    "referral_score::DECIMAL(3, 2) AS referral, grade, hemorrhage_count AS hemorrhages",
    "lesions": "parse_filename(path) AS file, lesion_class, score::DECIMAL(3, 2) AS score, "
    "x::INT AS x, y::INT AS y, area::INT AS area",
}


def demo(
    folder: Annotated[Path, typer.Argument(help="For the sample and its results.")] = Path("demo"),
) -> None:
    """Screen a small sample archive, and show the first rows of the results."""
    import duckdb

    from screening import screen_archive
    from screening.demo import write_demo_archive

    archive, results = folder / "archive", folder / "results"
    write_demo_archive(archive)
    screen_archive(archive, results)
    console = Console(markup=False, highlight=False)
    for name, columns in SHOWN.items():
        parts = [str(path) for path in (results / name).glob("*.parquet")]
        rows = duckdb.read_parquet(parts).project(columns).order("file DESC").limit(6)
        table = Table(*rows.columns, title=f"{results / name}/*.parquet")
        for row in rows.fetchall():
            table.add_row(*("" if value is None else str(value) for value in row))
        console.print(table)
    console.print(f"The results are in {results}. Next: screening report {results}", soft_wrap=True)
