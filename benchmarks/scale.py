"""How planning and querying grow with the archive.

    python -m benchmarks.scale 100000 1000000

The files are empty and the rows made up, but they are published by the job's own writer. A tenth
of the images arrive over a year of nights, and the rest in one backfill. The S3 figure lists the
same archive from a stand-in on loopback that answers at once, so it leaves out the network.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise, takewhile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.queries import noise
from screening.models.model import Model, load_model
from screening.results.folder import directory_at
from screening.results.journal import STAMP
from screening.results.staged import staged_schema
from screening.results.writer import PART_IMAGES, Writer
from screening.storage import layout
from screening.storage.disk import Disk

NEW_FILES, NIGHTS, LESIONS_EACH, FOLDER_FILES, PAGE_KEYS = 1000, 365, 30, 1000, 1000
VERSION = 1_700_000_000 * 10**9
QUERY = """
    SELECT action, lesion_class, count(*) FROM read_parquet($images) JOIN read_parquet($lesions)
    USING (path, run_id) GROUP BY ALL
"""


def name(number: int) -> str:
    return f"clinic-{number // FOLDER_FILES:05d}/{number:09d}_left.jpg"


def make_files(archive: Path, count: int) -> None:
    """Hard links, which spare the disk a million inodes."""
    for start in range(0, count, FOLDER_FILES):
        first = archive / name(start)
        first.parent.mkdir(parents=True)
        first.write_bytes(bytes(start + FOLDER_FILES >= count))  # The new files have another size.
        os.utime(first, ns=(VERSION, VERSION))
        for number in range(start + 1, min(start + FOLDER_FILES, count)):
            os.link(first, f"{archive}/{name(number)}")


def _stamp(path: str) -> str | None:
    return None if "://" in path else next(Disk().find([path])).stamp


def made_up(model: Model, source: str, numbers: range, lesions_each: int) -> pa.Table:
    schema, count = staged_schema(model.classes), len(numbers)
    random = np.random.default_rng(numbers.start)
    fields = list(schema.field("lesions").type.value_type)
    total = count * lesions_each
    classes = pa.array(model.classes).take(random.integers(len(model.classes), size=total))
    lesions = [classes if f.name == "lesion_class" else noise(f, total, random) for f in fields]
    same = {"status": "ok", "action": "clear", "model": model.label, "file_size": 0, "cause": "new"}
    same |= {"file_version": str(VERSION), "run_id": f"run-{numbers.start}"}
    columns = {key: pa.repeat(value, count) for key, value in same.items()} | {
        "screened_at": pa.repeat(datetime.now(UTC), count),
        "path": [f"{source}/{name(number)}" for number in numbers],
        "patient_id": [str(number // 2) for number in numbers],
        "sha256": [random.bytes(32).hex() for _ in numbers],
        "file_stamp": [_stamp(f"{source}/{name(number)}") for number in numbers],
        "said_by": pa.repeat(
            pa.scalar({"patient_id": "name"}, schema.field("said_by").type), count
        ),
        "features": noise(schema.field("features"), count, random),
        "lesions": pa.ListArray.from_arrays(
            np.arange(count + 1, dtype=np.int32) * lesions_each,
            pa.StructArray.from_arrays(lesions, fields=fields),
        ),
    }
    return pa.table([columns.get(f.name, pa.nulls(count, f.type)) for f in schema], schema)


def make_results(output: Path, source: str, count: int, nights: int, lesions_each: int) -> None:
    model, writer = load_model(), Writer(directory_at(output))
    writer.adopt(model)
    backfill = count - count // 10
    edges = [*range(0, backfill, PART_IMAGES), *np.linspace(backfill, count, nights + 1, dtype=int)]
    for start, stop in pairwise(edges):
        writer.stage(made_up(model, source, range(start, stop), lesions_each))
        writer.publish()


@contextmanager
def listing_server(count: int) -> Iterator[dict[str, str]]:
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = parse_qs(urlsplit(self.path).query)
            start = int(query.get("continuation-token", ["0"])[0])
            stop = min(start + PAGE_KEYS, count) if query["prefix"] == ["in/"] else 0
            entries = "".join(
                f"<Contents><Key>in/{name(number)}</Key><ETag>&quot;{VERSION}&quot;</ETag>"
                "<LastModified>2024-01-01T00:00:00.000Z</LastModified>"
                f"<Size>{number >= count - NEW_FILES:d}</Size>"
                "<StorageClass>STANDARD</StorageClass></Contents>"
                for number in range(start, stop)
            )
            more = f"<NextContinuationToken>{stop}</NextContinuationToken>"
            more = f"<IsTruncated>true</IsTruncated>{more}" * (0 < stop < count)
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(f"<ListBucketResult>{entries}{more}</ListBucketResult>".encode())

        def do_HEAD(self) -> None:
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "none",
            "AWS_SECRET_ACCESS_KEY": "none",
        }
        server.shutdown()


def as_format_1(results: Path, old: Path) -> None:
    """A copy with that format's columns, and its records."""
    added = {"referral_reason", "fovea_distance"}  # The first that format 2 added to each table.
    shutil.copytree(results / "models", old / "models")
    moves = []
    for table in layout.TABLES:
        (old / table).mkdir()
        for part in (results / table).iterdir():
            names = list(takewhile(lambda name: name not in added, pq.read_schema(part).names))
            rows = pq.read_table(part, columns=names).replace_schema_metadata({STAMP: "1-old"})
            pq.write_table(rows, old / table / part.name, compression="zstd")
            moves.append(["staging/gone", f"{table}/{part.name}"])
    state = json.loads((results / layout.STATE).read_text()) | {"format": 1, "commit": 1}
    (old / layout.STATE).write_text(json.dumps(state))
    (old / "commits").mkdir()
    record = {"token": "old", "moves": [*moves, ["staging/gone", layout.STATE]]}
    (old / "commits/00000001.json").write_text(json.dumps(record))


def time_plan(title: str, source: str, output: Path, environment: dict[str, str]) -> None:
    counts = time_run(f"plan, {title}", [source, str(output), "--dry-run"], environment)
    assert counts["new"] == NEW_FILES


def time_run(title: str, arguments: list[str], environment: dict[str, str]) -> dict[str, int]:
    # The process reports its own peak: what the kernel tells a parent includes the parent's.
    script = (
        "import atexit, re, sys; from screening.cli.app import main;"
        "atexit.register(lambda: print(re.search(r'VmHWM:\\s*(\\d+)',"
        " open('/proc/self/status').read())[1], file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", script, "run", *arguments, "--json"]
    before, started = sum(os.times()[2:4]), time.monotonic()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    seconds, cpu = time.monotonic() - started, sum(os.times()[2:4]) - before
    megabytes = int(done.stderr.split()[-1]) / 1024
    print(f"  {title}: {seconds:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MB", flush=True)
    return json.loads(done.stdout)["counts"]


def measure(count: int, folder: Path) -> None:
    print(f"{count:,} images done, {NEW_FILES:,} new", flush=True)
    archive, results = folder / "archive", folder / "results"
    make_files(archive, count + NEW_FILES)
    make_results(results, str(archive), count, NIGHTS, LESIONS_EACH)
    time_plan("disk", str(archive), results, {})

    globs = {table: f"{results}/{table}/*.parquet" for table in ("images", "lesions")}
    before, started = time.process_time(), time.monotonic()
    duckdb.execute("SET enable_progress_bar = false").execute(QUERY, globs).fetchall()
    print(
        f"  join with {count * LESIONS_EACH:,} lesions, "
        f"{len(os.listdir(results / 'images'))} parts each: "
        f"{time.monotonic() - started:.1f} s, {time.process_time() - before:.1f} s of CPU"
    )
    as_format_1(results, folder / "old")
    (folder / "empty").mkdir()
    time_run(
        "upgrade from format 1", [str(folder / "empty"), str(folder / "old"), "--allow-empty"], {}
    )
    make_results(folder / "of-s3", "s3://archive/in", count, nights=4, lesions_each=0)
    with listing_server(count + NEW_FILES) as environment:
        time_plan("S3", "s3://archive/in", folder / "of-s3", environment)


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or ["100000", "1000000"]):
        with tempfile.TemporaryDirectory() as scratch:
            measure(size, Path(scratch).resolve())
