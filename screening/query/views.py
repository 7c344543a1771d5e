"""A DuckDB connection whose views are a results folder's tables."""

import glob
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

import duckdb
import pyarrow as pa

from screening.errors import ScreeningError
from screening.results.folder import ResultsFolder
from screening.results.runs import Counts, Run
from screening.storage import layout
from screening.storage.locations import is_s3, unescape

VIEWS = (*layout.TABLES, "runs", "patients")


@contextmanager
def connect(folder: ResultsFolder) -> Iterator[duckdb.DuckDBPyConnection]:
    """It downloads no extension, and writes nothing into the folder or the working directory."""
    with (
        tempfile.TemporaryDirectory(prefix="screening-query-") as spill,
        duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": spill}
        ) as connection,
    ):
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        parts = {table: _parts(folder, table) for table in layout.TABLES}
        if is_s3(folder.location):
            _read_s3_through_s3fs(connection, folder)
        connection.register("runs", _runs_table(folder.runs()))
        try:
            for table in layout.TABLES:
                names = ", ".join(literal(glob.escape(part)) for part in parts[table])
                # A folder named `a=b` is not a column.
                connection.execute(
                    f"CREATE VIEW {table} AS FROM read_parquet([{names}], hive_partitioning=false)"
                )
            patients = files(__package__).joinpath("patients.sql").read_text("utf-8")
            connection.execute(f"CREATE VIEW patients AS\n{patients}")
            yield connection
        except duckdb.Error as error:
            raise ScreeningError(f"Cannot query {folder.location}: {first_line(error)}") from error


def literal(text: str) -> str:
    """For the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"


def first_line(error: duckdb.Error) -> str:
    """Without the quoted SQL and Python's traceback, but with the names that DuckDB suggests."""
    return " ".join(str(error).partition("\n\n")[0].split())


def _parts(folder: ResultsFolder, table: str) -> list[str]:
    """The largest first, since DuckDB guesses a table's size from its first file.

    By name, that is an empty one, and a join would then hold all the lesions in memory.
    """
    found = folder.directory.store.walk(folder.directory.path(table), lambda _: False)
    sizes = {file.path: file.size or 0 for file in found}
    if not (parts := folder.parts(table)):
        raise folder.directory.damaged(table)
    return [unescape(part) for part in sorted(parts, key=lambda part: -sizes.get(part, 0))]


def _read_s3_through_s3fs(connection: duckdb.DuckDBPyConnection, folder: ResultsFolder) -> None:
    import s3fs

    # DuckDB asks for just the columns that it needs, so reading ahead would only waste them.
    filesystem = s3fs.S3FileSystem(skip_instance_cache=True, default_cache_type="none")
    for table in layout.TABLES:
        filesystem.ls(folder.directory.path(table))  # Cached, it saves requests for each part.
    connection.register_filesystem(filesystem)


def _runs_table(runs: Sequence[Run]) -> pa.Table:
    """Each count is a column, and what else is nested is JSON."""
    schema = pa.schema(
        [
            (name, pa.timestamp("us", "UTC") if name.endswith("_at") else pa.string())
            for name in Run.model_fields
            if name != "counts"
        ]
        + [(name, pa.int64()) for name in Counts.model_fields]
    )
    rows = [
        {
            name: json.dumps(value) if isinstance(value, dict) else value
            for name, value in (run.model_dump() | run.counts.model_dump()).items()
        }
        for run in runs
    ]
    return pa.Table.from_pylist(rows, schema)
