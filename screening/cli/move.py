"""`screening move`"""

from typing import Annotated

import typer
from typer import Argument


def move(
    output: Annotated[str, Argument(help="A results folder.")],
    old: Annotated[str, Argument(help="The folder or s3:// prefix where the archive was.")],
    new: Annotated[str, Argument(help="Where it is now.")],
) -> None:
    """Tell OUTPUT that its archive has moved. Nothing is screened, and no photograph is touched."""
    from screening.results.move import move_archive

    typer.echo(f"Images whose path has changed: {move_archive(output, old, new):,}")
