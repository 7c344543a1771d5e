"""A progress bar for the commands that screen labelled images."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.progress import track


def show_progress(results: Iterable[Any], total: int) -> Iterable[Any]:
    console = Console(stderr=True)
    if not console.is_terminal:
        console.print(f"Screening {total:,} images")
    return track(
        results,
        "Screening",
        total,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
