"""`screening query`."""

import re
from typing import Annotated

import typer
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

UNLIMITED_WIDTH = 100_000


def query(
    output: Annotated[str, typer.Argument(help="The results folder, or its s3:// URL.")],
    sql: Annotated[str, typer.Argument(help="A SELECT, in DuckDB's SQL.")],
    to: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write every row to this .csv or .parquet file."),
    ] = None,
    rows: Annotated[int, typer.Option(min=1, help="The most rows to print.")] = 100,
) -> None:
    """Run SQL over the views images, lesions, eyes, patients, conflicts, runs and history."""
    from screening.query.answers import export, preview

    if to is not None:
        typer.echo(f"Wrote {export(output, sql, to):,} rows to {to}")
        return
    names, found = preview(output, sql, rows + 1)
    columns = [Column(_shown(name), overflow="fold") for name in names]
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in found[:rows]:
        table.add_row(*map(_shown, row))
    # In a pipe a row stays on one line, for grep.
    Console(width=None if Console().is_terminal else UNLIMITED_WIDTH).print(table)
    if len(found) > rows:
        typer.echo(f"Only the first {rows:,} rows. Raise --rows, or give --to FILE.", err=True)


def _shown(value: str | None) -> Text:
    """A file's name is neither markup nor a command to the terminal."""
    if value is None:
        return Text("NULL", "dim")
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: ascii(control[0])[1:-1], value))
