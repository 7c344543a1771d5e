"""Runs an analyst's SQL, and gives the answer as a table or a file."""

import os
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from screening.errors import UsageError, check_text
from screening.query.views import VIEWS, Connection, first_line, literal, with_views
from screening.results.folder import ResultsFolder
from screening.storage import layout
from screening.storage.locations import is_s3, locate, parent, unescape
from screening.storage.stores import open_store

T = TypeVar("T")
Location = str | os.PathLike[str]
Relation = duckdb.DuckDBPyRelation

FORMULA_START = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"  # noqa: RUF001
"""What a spreadsheet would run. Some take the full-width signs too."""

_NUMBERS = {
    *(sign + size + "int" for sign in ("", "u") for size in ("tiny", "small", "big", "huge")),
    *("integer", "uinteger", "float", "double", "decimal"),
}
_MISTAKES = (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError)


def query_results(output: Location, sql: str) -> pa.Table:
    """Run DuckDB's SQL over `images`, `lesions`, `eyes`, `patients` and the other views."""
    return _answer(ResultsFolder.open(output), sql, lambda _, rows: rows.to_arrow_table())


def preview(output: Location, sql: str, most: int) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names, and the first rows as text."""
    return _answer(
        ResultsFolder.open(output),
        sql,
        lambda _, rows: (rows.columns, rows.limit(most).project("COLUMNS(*)::VARCHAR").fetchall()),
    )


def export(output: Location, sql: str, to: Location) -> int:
    """Write the answer as CSV or Parquet, whole or not at all. Returns its number of rows."""
    folder, target = ResultsFolder.open(output), locate(to)
    kind = target.rpartition(".")[2].lower()
    if kind not in ("csv", "parquet"):
        raise UsageError(f"Cannot tell what to write to {target}. End it in .csv or .parquet.")
    if parent(target) in map(folder.directory.path, (*layout.SUBFOLDERS, *layout.ALL_TABLES)):
        raise UsageError(f"{target} would be taken for part of the results. Write it elsewhere.")
    try:
        # On a disk it is made beside its place, so that one rename puts it there.
        scratch = None if is_s3(target) else unescape(parent(target))
        with tempfile.TemporaryDirectory(prefix=".screening-", dir=scratch) as temporary:
            file = Path(temporary, "answer")
            count = _answer(folder, sql, partial(_copy, file, kind))
            if is_s3(target):
                open_store(target).write(target, file.read_bytes(), parent(target))
            else:
                file.replace(unescape(target))
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}.") from error
    return count


def _answer(folder: ResultsFolder, sql: str, take: Callable[[Connection, Relation], T]) -> T:
    check_text("SQL", sql)
    return with_views(folder, partial(_ask, folder, sql, take))


def _ask(
    folder: ResultsFolder,
    sql: str,
    take: Callable[[Connection, Relation], T],
    connection: Connection,
) -> T:
    def work() -> T:
        # A slip with COPY could overwrite a part, and only `export` keeps formulas as text.
        if any(s.type == duckdb.StatementType.COPY for s in connection.extract_statements(sql)):
            raise UsageError("To write a file, give the SELECT alone, and --to FILE.")
        if (rows := connection.sql(sql)) is None:
            raise UsageError("That SQL gives no table. End it with a SELECT.")
        return take(connection, rows)

    # DuckDB is deaf to Ctrl-C while it works, so it works on another thread.
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(work)
        try:
            return answer.result()
        except KeyboardInterrupt:
            while wait([answer], timeout=0.05).not_done:  # One between two statements is lost.
                connection.interrupt()
            raise
        except duckdb.CatalogException as error:
            raise UsageError(f"{first_line(error)} The views are {', '.join(VIEWS)}.") from error
        except _MISTAKES as error:
            if f"'{folder.location}/" in first_line(error) and ".parquet'" in first_line(error):
                raise  # A damaged part, and no fault of the SQL.
            raise UsageError(first_line(error)) from error


def _copy(file: Path, kind: str, connection: Connection, rows: Relation) -> int:
    connection.register("_answer", _as_inert_text(rows) if kind == "csv" else rows)
    copied = connection.execute(f"COPY _answer TO {literal(str(file))} (FORMAT {kind})")
    return int(copied.fetchall()[0][0])


def _as_inert_text(rows: Relation) -> Relation:
    """Put an apostrophe before each cell and heading that starts like a formula."""
    columns = []
    for place, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), start=1):
        cell = f"#{place}"
        if kind.id not in _NUMBERS:
            cell = f"regexp_replace({cell}::VARCHAR, {literal(FORMULA_START)}, '''\\1')"
        heading = re.sub(FORMULA_START, r"'\1", name).replace('"', '""')
        columns.append(f'{cell} AS "{heading}"')
    return rows.project(", ".join(columns))
