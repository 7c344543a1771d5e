"""`screening status`"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from json import dumps
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from screening.errors import ScreeningError

if TYPE_CHECKING:
    from screening.query.attention import Attention
    from screening.results.runs import Run
    from screening.results.status import Drift, Status

SECONDS_A_DAY = 86_400
CONFLICTS = {
    "same_photograph": "one photograph is filed under two patients, eyes or days",
    "two_issuers": "DICOM files of two issuers share this id",
    "placeholder_id": "this id stands for nobody",
    "disputed_image": "a source's word on this file could not be taken",
    "replaced_referral": "a referred photograph was overwritten",
}


def status(
    output: Annotated[str, Argument(help="A results folder.")],
    check: Annotated[
        bool,
        Option("--check", help="Exit with 1 if the last new images are unlike the earlier ones."),
    ] = False,
    stale_days: Annotated[
        float | None,
        Option(min=0, metavar="DAYS", help="Check too that a new image has come within DAYS."),
    ] = None,
    runs: Annotated[int, Option(min=1, metavar="N", help="How many runs to show.")] = 10,
    json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show the totals, the recent runs and the errors of OUTPUT, and anything unusual."""
    from screening.query.attention import read_attention
    from screening.results.audit import audit
    from screening.results.folder import ResultsFolder
    from screening.results.status import read_status

    folder = ResultsFolder.open(output)
    if folder.state.format > 1 or check:  # Format 1 has no checksums, so all of it must be read.
        audit(folder.directory, thorough=False).raise_first(folder.directory)
    found, attention = read_status(folder, runs), read_attention(folder)
    if json:
        typer.echo(
            dumps(found.model_dump(mode="json") | attention.model_dump(mode="json"), indent=2)
        )
    else:
        typer.echo("\n".join([*_lines(found), *_attention(attention)]))
    if (check or stale_days is not None) and (problems := list(_problems(found, stale_days))):
        raise ScreeningError(" ".join(problems))


def _problems(found: "Status", stale_days: float | None) -> Iterator[str]:
    if found.drifting:
        yield _drift(found.drifts[-1])
    if stale_days is not None:
        last = found.last_new_image_at
        if last is None:
            yield "No image has come yet."
        elif (datetime.now(UTC) - last).total_seconds() > stale_days * SECONDS_A_DAY:
            yield f"No new image has come since {last:%Y-%m-%d %H:%M} UTC."


def _lines(found: "Status") -> Iterator[str]:
    yield f"{found.output}, screened with {found.model}"
    yield f"Images: {found.images:,}, of {found.patients:,} known patients"
    breakdowns = {
        "Actions": found.actions,
        "Ungradable": found.ungradable,
        "Errors": found.errors,
        "Models": found.models if set(found.models) - {found.model} else {},
    }
    yield from (f"{title}: {_counts(counts)}" for title, counts in breakdowns.items() if counts)
    if found.last_new_image_at:
        yield f"Last new image: {found.last_new_image_at:%Y-%m-%d %H:%M} UTC"
    yield ""
    yield _row("run", "state", "screened", "refer", "clear", "recapture", "unjudged")
    yield from map(_run, found.runs)
    for run in found.unfinished:
        stopped = {"failed": run.error, "interrupted": "It was stopped."}
        why = stopped.get(run.state, "It is still going, or was killed.")
        yield f"Not finished: {run.run_id} over {run.source}. {why}"
    yield from (f"Unusual: {_drift(drift)}" for drift in found.drifts)


def _attention(found: "Attention") -> Iterator[str]:
    if found.waiting:
        yield f"Waiting to be screened: {found.waiting:,}"
    for each in found.conflicts:
        whose = (f"patient {each.patient_id or 'unknown'}", each.eye, each.taken_on, each.path)
        words = ", ".join(map(str, filter(None, whose)))
        shown = words if words.isprintable() else ascii(words)
        yield f"Conflict, {CONFLICTS[each.conflict]}: {shown}"
    if found.conflict_count > len(found.conflicts):
        yield f"The view `conflicts` has all {found.conflict_count:,}."


def _run(run: "Run") -> str:
    counts = run.counts
    numbers = (counts.screened, counts.refer, counts.clear, counts.recapture, counts.unjudged)
    return _row(run.run_id, run.state, *(f"{number:,}" for number in numbers))


def _row(run_id: str, state: str, *numbers: str) -> str:
    return f"{run_id:<25}{state:<12}" + "".join(f"{number:>10}" for number in numbers)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _drift(drift: "Drift") -> str:
    share, earlier = drift.share, drift.earlier
    return (
        f"In run {drift.run_id}, {share.count / share.of:.0%} of {share.of:,} new images were "
        f"{drift.measure}, against {earlier.count / earlier.of:.0%} before. Check the camera."
    )
