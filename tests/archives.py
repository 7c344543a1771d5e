"""Small archives, a tiny model and made-up rows, for tests in which the findings do not matter."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import pyarrow as pa
import pytest

from screening.columns import CLAIMED, lesion_schema
from screening.findings.findings import blank_row, unread_row
from screening.models.model import Model
from screening.models.settings import Decision, Head, ModelSettings, NetworkSettings
from screening.results.folder import ResultsFolder, directory_at
from screening.results.staged import staged_rows
from screening.results.writer import Writer
from screening.retina.frame import Preprocessing
from screening.storage.disk import Disk
from screening.storage.parquet import parse_parquet
from tests import pictures

CLASSES = ("spot", "smudge")
SCREENING = [sys.executable, "-c", "from screening.cli.app import main; main()"]
PATIENCE_SECONDS = 240
"""Only a hang takes this long, even on a loaded machine."""


@cache
def tiny_model(name="tiny", classes=CLASSES):
    """Random weights on a frame of 128 pixels. It finds lesions everywhere, and refers all."""
    return _tiny_model(classes).replace(name=name)


@cache
def _tiny_model(classes):
    import torch

    from screening.models.architectures import build_network
    from screening.training.quantization.quantize import with_int8

    torch.manual_seed(0)
    network = NetworkSettings(architecture="lesions", classes=classes, options={"widths": [4, 4]})
    weights = {key: value.numpy() for key, value in build_network(network).state_dict().items()}
    weights["classify.bias"][:] = 1
    always = Head(weights={}, bias=3)
    settings = ModelSettings(
        name="tiny",
        preprocessing=Preprocessing(size=128, rim=2, background_sigma=8),
        networks=(network,),
        decision=Decision(heads={"retinopathy": always, "referral": always}, threshold=0.5),
    )
    model = Model.from_parts(settings, [weights])
    # With its graph, no worker has to import PyTorch.
    return with_int8(model, [], lambda _: None) if classes == CLASSES else model


@cache
def _jpeg():
    return pictures.encode(pictures.placed(pictures.healthy(), scale=0.4)[0], quality=80)


def photograph(mark=""):
    """A gradable retina. The mark follows the picture's end, and makes the bytes unique."""
    return _jpeg() + str(mark).encode()


def fill(folder, count):
    """Photographs named 000.jpg and up, each a minute newer than the one before."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03d}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(photograph(number))
        os.utime(path, (1.7e9 + 60 * number,) * 2)
    return paths


def made_up(paths, *, run_id="run", lesions=2, replaces=None, reason=None, model=None, **columns):
    """Staged rows. `replaces` gives, by path, the `screened_at` of the row that each replaces."""
    model = model or tiny_model()
    verdict = blank_row(model) | {"status": "ok", "action": "refer"}
    verdict |= {f"{name}_count": 0 for name in model.classes} | {"spot_count": lesions}
    found = pa.Table.from_pylist([{"lesion_class": "spot"}] * lesions, lesion_schema(model.classes))
    if reason is not None:
        verdict, found = unread_row(model, reason), None
    known = {"run_id": run_id, "cause": "new", "screened_at": datetime.now(UTC)} | columns
    known |= {"said_by": {name: "manifest" for name in CLAIMED if name in columns}}
    content = None if reason else "content of {}"
    rows = [
        verdict
        | {"sha256": content and content.format(p)}
        | known
        | {"path": p, "replaces": (replaces or {}).get(p)}
        for p in paths
    ]
    return staged_rows(model.classes, rows, [found] * len(rows))


def new_writer(output):
    writer = Writer(directory_at(output))
    writer.recover()
    writer.adopt(tiny_model())
    return writer


def publish(writer, paths, **options):
    """As a run would, that has just screened these files."""
    seen = {row["path"]: row["screened_at"] for row in writer.index().to_pylist()}
    writer.stage(made_up(paths, replaces=seen, **options))
    writer.publish()


class Killed(BaseException):
    pass


def interrupted_writer(output, step, event):
    """A writer before whose `step`th change to storage `event` happens. Also tells if it did."""
    writer = Writer(directory_at(output))
    store, steps, happened = writer.directory.store, itertools.count(), []

    def watched(change):
        def call(*arguments, **options):
            if arguments[0] != "read" and next(steps) == step:
                happened.append(True)
                event()
            return change(*arguments, **options)

        return call

    # On S3 a move is several requests, and the writer may stop between any two.
    for name in ("write", "create", "move_once", "delete") if type(store) is Disk else ("_call",):
        setattr(store, name, watched(getattr(store, name)))
    return writer, happened


def die():
    raise Killed


def globbed(output, table, columns=None):
    """A table's rows as a plain glob finds them, which knows nothing of commits."""
    directory = directory_at(output)
    parts = directory.files(table, ".parquet")
    tables = (parse_parquet(directory.read(name), columns) for name in parts)
    return [row for table in tables for row in table.to_pylist()]


def everything_in(output):
    """Every name and every file's content, with Parquet unpacked."""
    directory = directory_at(output)
    for file in directory.store.walk(directory.location, lambda _: True):
        data = directory.store.read(file.path)
        yield file.path + str(parse_parquet(data).to_pylist() if data[:4] == b"PAR1" else data)


def rows_of(output, *, settled=True):
    """The image rows by path, having checked that none is doubled or lacks its lesions.

    Once the last commit is complete (`settled`), no lesion may lack its image either.
    """
    folder = ResultsFolder.open(output)
    rows = globbed(output, "images")
    assert len({row["path"] for row in rows}) == len(rows), "a row is doubled"
    lesions = globbed(output, "lesions", ["path", "run_id"])
    found = Counter((lesion["path"], lesion["run_id"]) for lesion in lesions)
    for row in rows:
        expected = sum(row[f"{name}_count"] or 0 for name in folder.classes)
        assert found.pop((row["path"], row["run_id"]), 0) == expected, "lesions lost or doubled"
    assert not (settled and found), "lesions without an image"
    return {row["path"]: row for row in rows}


def screening(*arguments, prefix=(), env=None):
    """The command, in a process of its own."""
    return subprocess.run(
        [*prefix, *SCREENING, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def without_privileges():
    """A command prefix under which file permissions bind, as they do not for root."""
    if os.geteuid():
        return ()
    if shutil.which("setpriv") is None:
        pytest.skip("root ignores permissions, and setpriv is not installed")
    return ("setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search")


def faults(gate):
    """An environment in which marked photographs misbehave: see job/faults/sitecustomize.py."""
    return {"PYTHONPATH": str(Path(__file__).parent / "job" / "faults"), "TEST_GATE": str(gate)}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value
