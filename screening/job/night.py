"""One run, from a listing to its results folder."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata

import pyarrow as pa
import pyarrow.compute as pc

from screening.errors import ScreeningError, UsageError
from screening.job.engine import screen_tasks
from screening.job.incomplete import IncompleteRun
from screening.job.isolation import Child
from screening.job.planning.changes import DONE_COLUMNS
from screening.job.planning.outstanding import identify_waiting, mistyped, no_longer_waiting
from screening.job.planning.plan import make_plan
from screening.job.planning.recognize import reuse
from screening.job.progress import Observer
from screening.job.recorder import Recorder
from screening.models.model import Model
from screening.results.bars import Bars
from screening.results.directory import PARALLEL_READS, Directory
from screening.results.editor import among, with_part
from screening.results.runs import ERASED, Run, RunSettings, new_run_id, read_runs, save_run
from screening.results.snapshot import Snapshot, at_one_commit
from screening.results.state import State
from screening.results.tables import WAITING_SCHEMA, table_schema
from screening.results.upgrade import upgraded_state
from screening.results.waiting import outstanding, prune_waiting, set_waiting
from screening.results.writer import PART_IMAGES, Writer
from screening.sources.listing import Listing
from screening.storage.layout import IMAGES, INDEX, WAITING
from screening.storage.store import NO_VERDICT

RECORDED_PACKAGES = (
    "screening",
    "ray",
    "torch",
    "openvino",
    "numpy",
    "pyarrow",
    "opencv-python-headless",
)
DRY_RUN_PATHS = 10
COUNTED = ("run_id", "cause", "action")


@dataclass
class Night:
    writer: Writer
    model: Model
    settings: RunSettings
    observer: Observer
    started_at: datetime
    spare: Child | None = None

    def prepare(self, listing: Listing) -> None:
        """It keeps only the plan: a million paths need not stay in memory for the night."""
        directory = self.writer.directory
        state, done, waiting = _read_folder(directory, self.model)
        self._state, bars = state, Bars(state)
        self._plan = make_plan(
            listing, done, waiting, bars, self.model.label, self.settings, self.observer.note
        )
        self._ended = no_longer_waiting(listing, waiting, bars)
        self._mistyped = mistyped(
            listing,
            done,
            lambda: {r.run_id for r in read_runs(directory) if r.source == listing.source},
        )
        self._unlisted = [
            f"Cannot list {each}. Check its permissions." for each in listing.unlisted
        ]
        self._run = Run(
            run_id=new_run_id(self.started_at),
            source=listing.source,
            output=directory.location,
            model=self.model.label,
            settings=self.settings,
            started_at=self.started_at,
            versions=_versions(),
            counts=self._plan.counts,
        )
        counts = self._run.counts
        counts.from_earlier_models = self._from_earlier_models(done)
        if 0 < counts.forgotten == counts.listed:
            self._run.source = ERASED  # It is that file itself, or the patient's folder.

    def rehearse(self) -> Run:
        self._run.state = "dry_run"
        for task in self._plan.tasks[:DRY_RUN_PATHS].select(["cause", "path"]).to_pylist():
            self.observer.note(f"{task['cause']:<9}{task['path']}")
        return self._run

    def carry_out(self, *, model_named: bool = False) -> Run:
        writer, run = self.writer, self._run
        # These writes also show a full or read-only output, before any work is spent on it.
        writer.adopt(self.model, chosen=model_named, salt=self._state.salt)
        save_run(writer.directory, run)
        recorder = Recorder(writer, run, self.observer, len(self._plan.tasks))
        try:
            self._work(recorder)
        except BaseException as error:
            run.state = "failed" if isinstance(error, Exception) else "interrupted"
            run.error = str(error) if isinstance(error, ScreeningError) else type(error).__name__
            # If the output is what failed, the next run publishes what is staged.
            with suppress(ScreeningError):
                recorder.publish()
                self._count_what_had_no_receipt()
            with suppress(ScreeningError):
                self._close()
            if isinstance(error, ScreeningError) and not isinstance(error, UsageError):
                raise IncompleteRun(run) from error
            raise
        if run.counts.unread:
            why = next(iter(self._unlisted), recorder.first_unread)
            run.error = f"Storage failures left {run.counts.unread:,} unread. {why}"
        run.state = "failed" if run.error else "finished"
        self._close()
        if run.error:
            raise IncompleteRun(run)
        return run

    def _work(self, recorder: Recorder) -> None:
        writer, plan, run = self.writer, self._plan, self._run
        # What is outstanding goes in first and comes out last, so no moment clears a visit early.
        set_waiting(writer, plan.waiting)
        if plan.bars:
            writer.journal.commit(lambda draft: writer.now().state.save(draft, plan.bars))
        writer.restate(plan.restated)
        writer.retract(self._mistyped)
        ended = self._ended.filter(pc.invert(among(self._ended, plan.waiting["path"])))
        set_waiting(writer, plan.waiting[:0], ended)
        for start in range(0, len(plan.reused), PART_IMAGES):
            reuse(writer, plan.reused.slice(start, PART_IMAGES), run.run_id)
        if tasks := plan.tasks:
            seen = self.observer
            seen.note(f"Screening {len(tasks):,} of {run.counts.listed:,} files with {run.model}.")
            seen.advance(0, len(tasks))
            screen_tasks(tasks, self.model, recorder, self.spare)
        recorder.publish()
        prune_waiting(writer)
        if run.counts.deferred:
            identify_waiting(writer)
        if tasks:
            run.counts.from_earlier_models = self._from_earlier_models(writer.index())

    def _count_what_had_no_receipt(self) -> None:
        """A task that was cut short may have staged some of its rows."""
        writer, counts = self.writer, self._run.counts
        rows = writer.journal.commit(lambda _: writer.now().read(INDEX, COUNTED))
        own = rows.filter((pc.field("run_id") == self._run.run_id) & (pc.field("cause") != "copy"))
        for found in pc.value_counts(own["action"]).to_pylist():
            more = max(found["counts"] - getattr(counts, found["values"]), 0)
            setattr(counts, found["values"], getattr(counts, found["values"]) + more)
            counts.screened += more

    def _close(self) -> None:
        self._run.finished_at = datetime.now(UTC)
        save_run(self.writer.directory, self._run)

    def _from_earlier_models(self, rows: pa.Table) -> int:
        earlier = pc.not_equal(rows["model"], self.model.label)
        return int(pc.sum(pc.and_not(earlier, among(rows["reason"], NO_VERDICT))).as_py() or 0)


def _read_folder(directory: Directory, model: Model) -> tuple[State, pa.Table, pa.Table]:
    """Its state, its rows as `compare` takes them, and its waiting files."""
    nothing = with_part(table_schema(INDEX, (), DONE_COLUMNS).empty_table(), "")
    if State.read(directory) is None:
        return (
            State(model=model.label, classes=model.classes),
            nothing,
            WAITING_SCHEMA.empty_table(),
        )

    def read(now: Snapshot) -> tuple[State, pa.Table, pa.Table]:
        chunks, parts = [nothing], now.parts(IMAGES)
        for start in range(0, len(parts), PARALLEL_READS):
            some = now.read_parts(INDEX, DONE_COLUMNS, parts[start : start + PARALLEL_READS])
            # A copy is packed tightly, and lets the readers use their buffers again.
            chunks.append(
                pa.concat_tables(
                    with_part(rows, part) for part, rows in some.items()
                ).combine_chunks()
            )
        done = pa.concat_tables(chunks)
        # A dry run leaves a folder of format 1 as it is, and must still heed its bars.
        state = now.state if now.state.format > 1 else upgraded_state(directory, now.state)
        return state, done, outstanding(now, now.read(WAITING))

    return at_one_commit(directory, read)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
