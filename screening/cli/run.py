"""`screening run`"""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from screening.cli.options import StrideOption, WindowOption
from screening.errors import ScreeningError

if TYPE_CHECKING:
    from screening.results.runs import Run


def run(
    source: Annotated[
        str,
        Argument(
            help="A folder, a file, a quoted glob, an s3:// prefix, or a CSV or Parquet manifest."
        ),
    ],
    output: Annotated[str, Argument(help="The results folder, on a disk or at an s3:// prefix.")],
    model: Annotated[
        str | None,
        Option(metavar="NAME_OR_FILE", help="The model from now on. Default: the folder's own."),
    ] = None,
    window: WindowOption = None,
    stride: StrideOption = None,
    rescreen: Annotated[
        bool,
        Option("--rescreen", help="Also hash every file, and replace the rows of earlier models."),
    ] = False,
    limit: Annotated[
        int | None, Option(metavar="N", help="Screen at most N files, the newest first.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy this manifest column into `extra`. May be repeated."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=HEADER",
            help="A manifest's header, as in 'patient_id=Clinic Ref'. May be repeated.",
        ),
    ] = None,
    date_order: Annotated[
        str | None, Option(metavar="dmy|mdy|ymd", help="How to read a manifest's 01/02/2024.")
    ] = None,
    name_pattern: Annotated[
        str | None,
        Option(
            "--name-pattern",
            "--pattern",
            metavar="PATTERN",
            help="Take patient, eye and date from file names, as in '{patient_id}_{eye}'.",
        ),
    ] = None,
    allow_empty: Annotated[
        bool, Option("--allow-empty", help="Accept a source that holds no images.")
    ] = False,
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Join this Ray cluster, or 'auto'.")
    ] = None,
    cpus: Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")] = None,
    gpus: Annotated[int | None, Option(metavar="N", help="GPUs to use. Default: all.")] = None,
    ray: Annotated[
        bool | None, Option("--ray/--no-ray", help="Default: Ray, except for a small local run.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be screened, and write nothing.")
    ] = False,
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Screen the photographs in SOURCE that OUTPUT does not have yet.

    Running it again is always safe: it resumes, and picks up new and changed files. Exits with 0
    when it finished, 1 when it did not or storage left files unread, and 2 for a wrong call.
    """
    from screening.job.archive import screen_archive
    from screening.job.incomplete import IncompleteRun

    try:
        summary = screen_archive(
            source,
            output,
            model=model,
            window=window,
            stride=stride,
            rescreen=rescreen,
            limit=limit,
            keep=keep or (),
            column=column or (),
            date_order=date_order,
            name_pattern=name_pattern,
            allow_empty=allow_empty,
            ray=ray,
            address=address,
            cpus=cpus,
            gpus=gpus,
            dry_run=dry_run,
            progress=True,
        )
    except IncompleteRun as error:
        _show(error.run, json)
        raise
    except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into the latter.
        raise ScreeningError("Interrupted. Run the same command again to resume.") from None
    _show(summary, json)


def _show(summary: "Run", json: bool) -> None:
    typer.echo(summary.model_dump_json(indent=2) if json else "\n".join(_lines(summary)))


def _lines(summary: "Run") -> list[str]:
    counts = summary.counts
    if summary.state == "dry_run":
        headline = (
            f"Would screen {counts.planned:,} of {counts.listed:,} files with {summary.model}: "
            f"{counts.new:,} new, {counts.changed:,} changed, {counts.rescreen:,} to rescreen."
        )
    elif counts.planned:
        seconds = ((summary.finished_at or summary.started_at) - summary.started_at).total_seconds()
        headline = (
            f"Screened {counts.screened:,} of {counts.planned:,} files in {seconds:,.0f} s: "
            f"{counts.refer:,} refer, {counts.clear:,} clear, "
            f"{counts.recapture:,} recapture, {counts.unjudged:,} unjudged."
        )
    else:
        headline = "Nothing to screen."
    earlier = "which --rescreen replaces"
    if summary.settings.rescreen and summary.state == "finished" and not counts.deferred:
        earlier = "whose files are gone, archived or in another source"
    remarks = {
        "Already up to date": counts.up_to_date,
        "Of those, touched, copied or moved": counts.recognized,
        "Rows whose patient, eye, date or extra the source corrects": counts.corrected,
        "Skipped, not photographs": counts.skipped,
        "Left out, forgotten": counts.forgotten,
        "Names that do not fit the pattern": counts.unmatched,
        "Left for a later run by --limit": counts.deferred,
        f"Rows from earlier models, {earlier}": counts.from_earlier_models,
    }
    lines = [headline, *(f"{words}: {count:,}" for words, count in remarks.items() if count)]
    if summary.device_remark:
        lines.append(f"{summary.device_remark} A slower way was used.")
    if summary.state != "dry_run":
        output = shlex.quote(summary.output)
        lines.append(f"Results: {summary.output}")
        if summary.state == "failed":
            lines.append("Next: the results are incomplete. Fix the error, and run this again.")
        elif counts.screened:
            lines.append(f"Next: screening report {output}, or screening status {output}")
    return lines
