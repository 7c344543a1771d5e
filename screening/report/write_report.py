"""Writes the static site in which a grader reviews the results."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
from duckdb import DuckDBPyConnection

from screening.errors import ScreeningError, UsageError, check_text
from screening.query.views import with_views
from screening.report.cases import Case, Illustrator, Layers
from screening.report.defaults import LIMIT, SAMPLE
from screening.report.overview import Overview, read_overview
from screening.report.pages import Pages, assets
from screening.report.scope import Row, Scope, fetch, narrow
from screening.report.site import CASES, Site
from screening.report.worklists import Worklist, read_worklists, visit_key
from screening.results.folder import ResultsFolder
from screening.storage.layout import REPORT_MARK

THREADS = 4
"""They fetch, encode and store, while the network takes one image at a time."""

FELLOWS_SHOWN = 12


@dataclass(frozen=True)
class Report:
    index: str
    """The location of its first page."""
    worklists: list[Worklist]
    pages: int
    """Of images."""
    lost: int
    """Images that were read once, and are now gone, changed or out of reach."""


def write_report(
    output: str | os.PathLike[str],
    *,
    to: str | os.PathLike[str] | None = None,
    run: str | None = None,
    patient: str | None = None,
    since: date | None = None,
    limit: int = LIMIT,
    sample: int = SAMPLE,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """What `screening report` calls, with the same options."""
    if limit < 1 or sample < 0:
        raise UsageError("The limit must be 1 or more, and the sample 0 or more.")
    check_text("patient id or run", f"{patient}{run}")
    folder = ResultsFolder.open(output)
    site = Site(folder, to)

    def read(
        connection: DuckDBPyConnection,
    ) -> tuple[Scope, Overview, list[Worklist], dict[str, Row], dict[str, list[Row]]]:
        scope = narrow(connection, Scope(run, patient, since))
        overview = read_overview(connection, scope)
        lists = read_worklists(connection, folder.classes, overview.actions, limit, sample, seed)
        rows = {row["path"]: row for each in lists for v in each.visits for row in v.rows}
        return scope, overview, lists, rows, _read_lesions(connection, list(rows.values()))

    scope, overview, lists, rows, lesions = with_views(folder, read)
    for name, data in sorted(assets(), key=lambda asset: asset[0] != REPORT_MARK):
        site.write(name, data)
    pages = Pages(folder.classes, scope, lists, overview.replaced)
    try:
        drawn = _write_pictures(site, Illustrator(folder), rows, lesions, progress)
        cases = {case.row["path"]: case for case, _ in drawn}
        _write_case_pages(site, pages, lists, drawn)
        for name, data in pages.lists(cases):
            site.write(name, data)
        site.write("index.html", pages.index(overview))
        site.drop_earlier_cases()
    finally:
        if ResultsFolder.open(output).state.forgotten != folder.state.forgotten:
            site.erase()
            raise ScreeningError("Someone was forgotten meanwhile. Make the report again.")
    lost = sum(1 for case in cases.values() if case.absence and case.row["status"] != "error")
    return Report(site.path("index.html"), lists, len(cases), lost)


def _read_lesions(connection: DuckDBPyConnection, rows: Sequence[Row]) -> dict[str, list[Row]]:
    keys = pa.schema({"path": pa.string(), "run_id": pa.string()})
    connection.register("listed", pa.Table.from_pylist(rows, keys))
    lesions = defaultdict(list)
    for lesion in fetch(connection, "FROM lesions SEMI JOIN listed USING (path, run_id)"):
        lesions[lesion["path"]].append(lesion)
    return lesions


def _write_pictures(
    site: Site,
    illustrator: Illustrator,
    rows: Mapping[str, Row],
    lesions: Mapping[str, Sequence[Row]],
    progress: Callable[[int, int], None],
) -> list[tuple[Case, Layers]]:
    def write(path: str) -> tuple[Case, Layers]:
        case, layers, files = illustrator.illustrate(rows[path], lesions.get(path, ()))
        for ending, data in files.items():
            site.write(f"{CASES}/{case.id}.{ending}", data)
        return case, layers

    drawn = []
    pool = ThreadPoolExecutor(THREADS)
    try:
        for each in pool.map(write, rows):
            drawn.append(each)
            progress(len(drawn), len(rows))
    finally:
        pool.shutdown(cancel_futures=True)
    return drawn


def _write_case_pages(
    site: Site, pages: Pages, lists: Sequence[Worklist], drawn: Sequence[tuple[Case, Layers]]
) -> None:
    # An image on two lists belongs to the later: it is on the first only as part of a visit.
    homes = {row["path"]: each.name for each in lists for v in each.visits for row in v.rows}
    visits = defaultdict(list)
    for case, _ in drawn:
        visits[visit_key(case.row)].append(case)
    for case, layers in drawn:
        fellows = [other for other in visits[visit_key(case.row)] if other is not case]
        page = pages.case(case, layers, fellows[:FELLOWS_SHOWN], homes[case.row["path"]])
        site.write(f"{CASES}/{case.id}.html", page)
