"""The health of a results folder: totals, runs, and signs that something has changed."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from screening.results.folder import ResultsFolder
from screening.results.runs import Run
from screening.storage import layout
from screening.storage.store import FETCH_FAILURES

CHANCE = 0.001
"""By Fisher's exact test. With two shares a night, chance alone alarms less than once a year."""
FAR_ODDS = 2.0
"""Large runs differ beyond chance all the time, so the odds must also have doubled or halved."""
EARLIER_RUNS = 30
"""What a run is compared with. A new camera thus becomes the norm after a while."""


class Share(BaseModel):
    count: int = 0
    of: int = 0


class Drift(BaseModel):
    run_id: str
    measure: Literal["referable", "ungradable"]
    share: Share
    earlier: Share


class Status(BaseModel):
    output: str
    model: str
    images: int
    patients: int
    actions: dict[str, int]
    errors: dict[str, int]
    """Images that were not read, by reason."""
    ungradable: dict[str, int]
    models: dict[str, int]
    last_new_image_at: datetime | None
    runs: list[Run]
    """The recent ones, oldest first."""
    unfinished: list[Run]
    """Runs that have not finished, where no later one over the same source has."""
    drifts: list[Drift]
    """Among the recent runs that brought new images."""
    drifting: bool
    """Whether the last run that brought new images is among them."""


def read_status(folder: ResultsFolder, recent: int = 10) -> Status:
    columns = [
        "action",
        "status",
        "reason",
        "patient_id",
        "model",
        "run_id",
        "cause",
        "screened_at",
    ]
    images = folder.read(layout.IMAGES, columns)
    runs = folder.runs()
    was_read = ~pc.field("reason").isin([reason.value for reason in FETCH_FAILURES])
    new = images.filter((pc.field("cause") == "new") & was_read)
    if new.num_rows < images.num_rows:
        # A rescreen moves an image's first row to the history, but it still came when it came.
        history = folder.read(layout.HISTORY, ["cause", "reason", "screened_at"])
        earlier = history.filter((pc.field("cause") == "new") & was_read)["screened_at"].chunks
    else:
        earlier = []
    arrivals = pa.chunked_array([*new["screened_at"].chunks, *earlier], new["screened_at"].type)
    tallies = _tallies(new)
    drifts = _drifts(tallies, recent)
    finished = {run.source: run.started_at for run in runs if run.state == "finished"}
    return Status(
        output=folder.location,
        model=folder.state.model,
        images=len(images),
        patients=pc.count_distinct(images["patient_id"]).as_py(),
        actions=_counted(images["action"]),
        errors=_counted(images.filter(pc.field("status") == "error")["reason"]),
        ungradable=_counted(images.filter(pc.field("status") == "ungradable")["reason"]),
        models=_counted(images["model"]),
        last_new_image_at=pc.max(arrivals).as_py(),
        runs=runs[-recent:],
        unfinished=[
            run
            for run in runs
            if run.state != "finished"
            and run.started_at >= finished.get(run.source, run.started_at)
        ],
        drifts=drifts,
        drifting=bool(drifts) and drifts[-1].run_id == tallies[-1].run_id,
    )


def is_far(share: Share, earlier: Share) -> bool:
    if not (share.of and earlier.of):
        return False
    from scipy.stats import fisher_exact  # A second to import.

    odds, chance = fisher_exact([[s.count, s.of - s.count] for s in (share, earlier)])
    return bool(chance < CHANCE and not 1 / FAR_ODDS < odds < FAR_ODDS)


class _Tally(BaseModel):
    run_id: str
    model: str
    actions: dict[str, int] = {}


def _tallies(new: pa.Table) -> list[_Tally]:
    """For each run that brought new images, oldest first."""
    groups = new.group_by(["run_id", "model", "action"]).aggregate(
        [([], "count_all"), ("screened_at", "min")]
    )
    tallies: dict[str, _Tally] = {}
    for row in groups.sort_by("screened_at_min").to_pylist():
        tally = tallies.setdefault(row["run_id"], _Tally(run_id=row["run_id"], model=row["model"]))
        tally.actions[row["action"]] = row["count_all"]
    return list(tallies.values())


def _drifts(tallies: Sequence[_Tally], recent: int) -> list[Drift]:
    drifts = []
    for position in range(max(len(tallies) - recent, 0), len(tallies)):
        tally = tallies[position]
        # Another model draws its lines elsewhere, which is no news about the camera.
        before = [other for other in tallies[:position] if other.model == tally.model]
        pooled = sum((Counter(other.actions) for other in before[-EARLIER_RUNS:]), Counter())
        for measure in ("referable", "ungradable"):
            share, earlier = _share(Counter(tally.actions), measure), _share(pooled, measure)
            if is_far(share, earlier):
                drifts.append(
                    Drift(run_id=tally.run_id, measure=measure, share=share, earlier=earlier)
                )
    return drifts


def _share(actions: Counter[str], measure: str) -> Share:
    judged = actions["refer"] + actions["clear"]
    if measure == "referable":
        return Share(count=actions["refer"], of=judged)
    return Share(count=actions["recapture"], of=judged + actions["recapture"])


def _counted(column: pa.ChunkedArray) -> dict[str, int]:
    counts = {row["values"]: row["counts"] for row in pc.value_counts(column).to_pylist()}
    return dict(Counter(counts).most_common())
