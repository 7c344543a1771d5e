"""`screening verify`"""

import shlex
from typing import Annotated

import typer
from typer import Argument, Option

from screening.errors import ScreeningError


def verify(
    output: Annotated[str, Argument(help="A results folder.")],
    repair: Annotated[
        bool, Option("--repair", help="Write over what is damaged, and screen again what was lost.")
    ] = False,
) -> None:
    """Check every file of OUTPUT against its commits' checksums. Exits with 1 if one differs."""
    from screening.job.verify import verify_results

    found = verify_results(output, repair=repair, progress=True)
    for name, problem in found.repaired.items():
        typer.echo(f"Repaired: {name} {problem}.")
    for name, problem in found.problems.items():
        typer.echo(f"{name} {problem}.")
    if not found.sound:
        fix = f"run: screening verify {shlex.quote(output)} --repair"
        fix = "give the model's file to a run as --model." if repair else fix
        raise ScreeningError(
            f"The folder is not what its commits say. Restore those files, or {fix}"
        )
    if found.screened:
        typer.echo(f"Screened again: {found.screened:,}")
    if found.lost:
        typer.echo(f"Results lost, of files that are gone: {found.lost:,}. Their reason is `lost`.")
    if any(name.startswith("history/") for name in found.repaired):
        typer.echo("The repaired parts of the history keep only their overwritten photographs.")
    for why in found.unlisted:
        typer.echo(f"A source could not be listed again, so some of its files may lack rows. {why}")
    typer.echo(f"Sound: {found.files:,} files are as the commits say.")
