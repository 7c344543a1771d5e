"""`screening forget`"""

from typing import Annotated

import typer
from typer import Argument, Option


def forget(
    output: Annotated[str, Argument(help="A results folder.")],
    patient: Annotated[str | None, Option(metavar="ID", help="Erase this patient.")] = None,
    path: Annotated[str | None, Option("--path", metavar="PATH", help="Erase this file.")] = None,
) -> None:
    """Erase a patient or a file from OUTPUT, and keep later runs from bringing them back.

    This cannot be undone. The report is deleted too. The photographs themselves stay.
    """
    from screening.results.forget import forget as erase

    receipt = erase(output, patient=patient, path=path)
    typer.echo(
        f"Forgotten. Images: {receipt.images:,}. Rows of history: {receipt.history_rows:,}. "
        f"The receipt is receipts/{receipt.commit:08d}.json."
    )
    if receipt.repaired:
        typer.echo(
            "The folder was damaged, and what might have held them was written over. "
            "Run `screening verify --repair` to screen again what the others lost."
        )
