"""`screening report`."""

from datetime import datetime
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from screening.report.defaults import LIMIT, SAMPLE


def report(
    output: Annotated[str, typer.Argument(help="The results folder, or its s3:// URL.")],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this run's images; `last` will do.")
    ] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this patient's images.")
    ] = None,
    since: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], metavar="DAY", help="Only images screened since this YYYY-MM-DD."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most images for each list.")] = LIMIT,
    sample: Annotated[int, typer.Option(min=0, help="How many cleared images to show.")] = SAMPLE,
    seed: Annotated[int, typer.Option(help="Draws another sample of cleared images.")] = 0,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            help="Write it here, not to OUTPUT/report. `screening forget` does not reach it.",
        ),
    ] = None,
) -> None:
    """Write a site for reviewing the results, which opens from a disk in any browser."""
    from screening.inference.process import dedicate_process
    from screening.report.write_report import write_report
    from screening.storage.locations import is_s3

    dedicate_process(threads=1)  # The report's own threads use the other cores.
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Drawing", total=None)
        written = write_report(
            output,
            to=to,
            run=run,
            patient=patient,
            since=since and since.date(),
            limit=limit,
            sample=sample,
            seed=seed,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    for each in written.worklists:
        typer.echo(f"{each.title}: {each.shown:,} of {each.total:,}")
    if any(each.shown < each.total and each.action != "clear" for each in written.worklists):
        typer.echo("For the rest, raise --limit, or narrow it with --run, --patient or --since.")
    if written.lost:
        typer.echo(f"Gone, changed or out of reach, and so not pictured: {written.lost:,}")
    typer.echo(f"{'Download the folder of' if is_s3(written.index) else 'Open'} {written.index}")
