from datetime import date

import pyarrow as pa
import pytest

from screening.job.planning.plan import make_plan
from screening.job.tasks import BATCH_BYTES, batches
from screening.results.bars import Bars
from screening.results.editor import with_part
from screening.results.runs import RunSettings
from screening.results.state import State
from screening.results.tables import WAITING_SCHEMA, table_schema
from screening.sources.claims import MANIFEST, said_by
from screening.sources.listing import SCHEMA, Listing
from screening.storage.layout import INDEX

FILE = {"path": "a", "size": 1, "version": "v1", "modified": 0}
ROW = {"path": "a", "file_size": 1, "file_version": "v1", "model": "now", "geometry": {}}


def plan(files, rows, **settings):
    listed = said_by(pa.Table.from_pylist([FILE | each for each in files], SCHEMA), MANIFEST)
    index = pa.Table.from_pylist([ROW | each for each in rows], table_schema(INDEX, ()))
    done, bars = with_part(said_by(index, MANIFEST), "p"), Bars(State(model="now", classes=()))
    waiting = WAITING_SCHEMA.empty_table()
    return make_plan(Listing("source", listed), done, waiting, bars, "now", RunSettings(**settings))


@pytest.mark.parametrize(
    ("file", "row", "rescreen", "cause"),
    [
        ({}, {}, True, None),
        ({"version": "v2"}, {}, False, "changed"),
        ({"size": 2}, {"reason": "truncated"}, False, "changed"),
        ({}, {"reason": "corrupt"}, False, None),
        ({}, {"reason": "unreachable"}, False, "new"),
        ({}, {"reason": "archived"}, False, "new"),
        ({"fault": "archived"}, {"reason": "archived"}, False, None),
        ({"fault": "archived"}, {"model": "earlier"}, True, None),
        ({"fault": "missing", "size": None, "version": None}, {}, False, None),
        ({"fault": "no_permission", "size": None, "version": None}, {}, False, "changed"),
        ({}, {"model": "earlier"}, False, None),
        ({}, {"model": "earlier"}, True, "rescreen"),
        ({}, {"reason": "crashed"}, False, "rescreen"),
        ({}, {"geometry": None}, True, "rescreen"),
        ({}, {"reason": "lost"}, False, "rescreen"),
    ],
)
def test_what_a_file_with_a_row_needs(file, row, rescreen, cause):
    causes = plan([file], [row], rescreen=rescreen).tasks["cause"].to_pylist()
    assert causes == ([cause] if cause else [])


def test_the_newest_go_first_then_retries_then_rescreens():
    ages = {"rescreen": 9, "retry": 8, "old": 1, "changed": 2, "tonight": 3}
    files = [{"path": path, "modified": modified} for path, modified in ages.items()]
    rows = [
        {"path": "rescreen", "model": "earlier"},
        {"path": "retry", "reason": "no_permission"},
        {"path": "changed", "file_version": "v0"},
    ]
    order = ["tonight", "changed", "old", "retry", "rescreen"]
    assert plan(files, rows, rescreen=True).tasks["path"].to_pylist() == order
    bounded = plan(files, rows, rescreen=True, limit=2)
    assert (bounded.tasks["path"].to_pylist(), bounded.counts.deferred) == (order[:2], 3)


@pytest.mark.parametrize(
    ("given", "corrected"),
    [
        ({}, False),
        ({"patient_id": "1", "extra": {"site": "north"}}, False),
        ({"patient_id": "01"}, True),
        ({"eye": "left"}, True),
        ({"taken_on": date(2024, 1, 1)}, True),
        ({"extra": {"site": None}}, True),
    ],
)
def test_only_a_different_identity_is_a_correction(given, corrected):
    made = plan([given], [{"patient_id": "1", "extra": {"site": "north"}}])
    assert (len(made.restated), len(made.tasks)) == (corrected, 0)


def test_huge_files_travel_in_small_batches():
    files = [{"path": str(number), "size": BATCH_BYTES // 2} for number in range(5)]
    assert [len(batch) for batch in batches(plan(files, []).tasks)] == [2, 2, 1]
