"""`screening draw`."""

from pathlib import Path
from typing import Annotated

import typer

from screening.cli.options import ModelOption


def draw(
    image: Annotated[Path, typer.Argument(help="The photograph's file.")],
    png: Annotated[Path, typer.Argument(help="The PNG to write.")],
    model: ModelOption = None,
) -> None:
    """Screen one photograph, and draw its lesions and heat maps to a PNG."""
    from screening.report.draw_image import draw_image
    from screening.report.wording import ACTIONS, headline

    row = draw_image(image, png, model).summary
    typer.echo(f"{ACTIONS[row['action']]} · {headline(row)}. Drawn to {png}")
