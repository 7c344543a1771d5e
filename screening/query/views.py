"""A DuckDB connection whose views are a results folder's tables."""

import glob
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import TypeVar

import duckdb
import pyarrow as pa

from screening.errors import ScreeningError
from screening.results.catalog import Entry
from screening.results.folder import ResultsFolder
from screening.results.runs import Counts, Run
from screening.results.snapshot import Snapshot, at_one_commit
from screening.results.tables import table_schema
from screening.results.waiting import OUTSTANDING
from screening.sources.identity import PLACEHOLDER_ID
from screening.storage import layout
from screening.storage.locations import is_s3, unescape

T = TypeVar("T")
Connection = duckdb.DuckDBPyConnection

VIEWS = (*layout.TABLES, "runs", "eyes", "patients", "waiting", "conflicts")
DEFINITIONS = ("pictures.sql", "eyes.sql", "patients.sql")
"""Each builds on those before it."""


def with_views(folder: ResultsFolder, ask: Callable[[Connection], T]) -> T:
    """What `ask` makes of one commit's state. It is called again if a run rewrites its parts."""

    def answer(snapshot: Snapshot) -> T:
        with _connect(folder, snapshot) as connection:
            return ask(connection)

    return at_one_commit(folder.directory, answer)


@contextmanager
def _connect(folder: ResultsFolder, snapshot: Snapshot) -> Iterator[Connection]:
    """It downloads no extension, and writes nothing into the folder or the working directory."""
    with (
        tempfile.TemporaryDirectory(prefix="screening-query-") as spill,
        duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": spill}
        ) as connection,
    ):
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        if is_s3(folder.location):
            _read_s3_through_s3fs(connection, folder)
        connection.register("runs", _runs_table(folder.runs()))
        try:
            for table in layout.TABLES:
                _make_view(connection, snapshot, table, table)
            _make_view(connection, snapshot, layout.WAITING, "_listed")
            connection.execute(f"CREATE VIEW waiting AS {OUTSTANDING}")
            connection.execute(f"CREATE MACRO _placeholders() AS {literal(PLACEHOLDER_ID)}")
            for name in DEFINITIONS:
                connection.execute(files(__package__).joinpath(name).read_text("utf-8"))
            yield connection
        except duckdb.Error as error:
            raise ScreeningError(f"Cannot query {folder.location}: {first_line(error)}") from error


def _make_view(connection: Connection, snapshot: Snapshot, table: str, view: str) -> None:
    # The empty table gives a folder of an earlier format today's columns, in today's order.
    connection.register(f"_no_{view}", table_schema(table, snapshot.state.classes).empty_table())
    sql = f"FROM _no_{view}"
    parts = _parts(snapshot, table)
    for old in (False, True):
        names = [
            literal(glob.escape(unescape(path)))
            for path, entry in parts
            if (entry.sha256 is None) == old
        ]
        # A folder named `a=b` is not a column.
        read = (
            f"FROM read_parquet([{', '.join(names)}], hive_partitioning=false, union_by_name={old})"
        )
        if names:
            sql = f"{sql} UNION ALL BY NAME {read}" if old else read
    connection.execute(f"CREATE VIEW {view} AS {sql}")


def literal(text: str) -> str:
    """For the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"


def first_line(error: duckdb.Error) -> str:
    """Without the quoted SQL and Python's traceback, but with the names that DuckDB suggests."""
    return " ".join(str(error).partition("\n\n")[0].split())


def _parts(snapshot: Snapshot, table: str) -> list[tuple[str, Entry]]:
    """The largest first, since DuckDB guesses a table's size from its first file.

    By name, that is an empty one, and a join would then hold all the lesions in memory.
    """
    directory = snapshot.directory
    stored, found = directory.files(table, ".parquet"), []
    for name in stored.keys() - snapshot.catalog.keys():
        raise directory.damaged(name, "belongs to no commit")
    for part in snapshot.parts(table):
        name, size = f"{table}/{part}", None
        entry = snapshot.catalog[name]
        if name not in snapshot.unmoved:
            if name not in stored:
                raise directory.damaged(name, "is missing")
            if entry.size not in (None, size := stored[name].size):
                raise directory.damaged(name)
        found.append((size or entry.size or 0, snapshot.location(table, part), entry))
    if not found and table in layout.TABLES:
        raise directory.damaged(table, "is missing")
    return [(path, entry) for _, path, entry in sorted(found, reverse=True)]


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
