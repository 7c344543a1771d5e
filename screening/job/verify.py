"""`verify_results`: checks a results folder, repairs it, and screens again what it had lost."""

import os
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from screening.errors import UsageError
from screening.job.archive import screen_archive
from screening.job.night import Night
from screening.job.progress import ConsoleObserver, Observer
from screening.reasons import Reason
from screening.results import repair as repairing
from screening.results.audit import audit
from screening.results.folder import ResultsFolder, results_at
from screening.results.runs import RunSettings
from screening.results.writer import Writer
from screening.sources.listing import SCHEMA, Listing
from screening.storage.stores import Stores

REPAIR_SOURCE = "(repair)"
LISTING_OPTIONS = {"keep", "column", "date_order", "name_pattern"}


@dataclass
class Verification:
    problems: dict[str, str]
    """What is wrong now, by the file's name within the folder."""
    files: int
    """How many were checked against the commits."""
    repaired: dict[str, str] = field(default_factory=dict)
    screened: int = 0
    lost: int = 0
    """Images whose results are lost, and whose files could not be read again."""
    unlisted: list[str] = field(default_factory=list)
    """Why sources that may have had lost files could not be listed again."""

    @property
    def sound(self) -> bool:
        return not self.problems


def verify_results(
    output: str | os.PathLike[str], *, repair: bool = False, progress: bool = False
) -> Verification:
    """What `screening verify` does. Without `repair` it writes nothing."""
    directory = results_at(output)
    done = repairing.repair(directory) if repair else repairing.Repair()
    found = audit(directory, thorough=True)
    repaired = {name: words for name, words in done.problems.items() if name not in found.problems}
    result = Verification(found.problems, len(found.catalog), repaired)
    if repair and result.sound:
        writer = Writer(directory)
        writer.recover()
        folder = ResultsFolder.open(output)
        if lost := _lost(writer):
            files = pa.Table.from_pylist([file._asdict() for file in Stores().find(lost)], SCHEMA)
            with closing(ConsoleObserver() if progress else Observer()) as observer:
                night = Night(writer, folder.model(), RunSettings(), observer, datetime.now(UTC))
                night.prepare(Listing(REPAIR_SOURCE, files.filter(pc.field("fault").is_null())))
                result.screened += night.carry_out().counts.screened
        if done.unlisted:
            _run_sources_again(folder, result, progress)
        result.lost = len(_lost(writer))
    return result


def _lost(writer: Writer) -> list[str]:
    return list(writer.index().filter(pc.field("reason") == Reason.LOST.value)["path"].to_pylist())


def _run_sources_again(folder: ResultsFolder, result: Verification, progress: bool) -> None:
    """Each once, in the order of their last runs, so that later words still win."""
    calls = {
        (run.source, run.settings.model_dump_json(include=LISTING_OPTIONS)): run
        for run in reversed(folder.runs())
        if not run.source.startswith("(")
    }
    for run in reversed(calls.values()):
        options = run.settings.model_dump(include=LISTING_OPTIONS)
        try:
            again = screen_archive(run.source, folder.location, progress=progress, **options)
            result.screened += again.counts.screened
        except UsageError as error:
            result.unlisted.append(str(error))
