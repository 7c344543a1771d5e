"""The `screening` command. Its modules import the heavy libraries only when they are called."""

import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from screening.cli import (
    calibrate,
    demo,
    draw,
    evaluate,
    forget,
    move,
    query,
    report,
    run,
    status,
    train,
    verify,
)
from screening.errors import ScreeningError

app = typer.Typer(
    help="Find diabetic retinopathy in archives of retinal photographs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Local variables in a traceback could show a patient or a credential.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command()(status.status)
app.command()(report.report)
app.command()(draw.draw)
app.command()(query.query)
app.command()(forget.forget)
app.command()(move.move)
app.command()(verify.verify)
app.command()(evaluate.evaluate)
app.command()(calibrate.calibrate)
app.command()(train.train)
app.command()(train.teach)
app.command()(demo.demo)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # A scheduler's SIGTERM is handled like Ctrl-C: what is done gets saved.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(arguments, prog_name="screening")
    except ScreeningError as error:
        print("Error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(error.exit_code)
    sys.exit(0)
