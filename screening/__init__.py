"""Finds diabetic retinopathy in archives of retinal photographs."""

from importlib import import_module
from typing import TYPE_CHECKING

from screening.errors import ScreeningError, UsageError

if TYPE_CHECKING:
    from screening.findings.findings import Findings
    from screening.inference.screen_image import screen_image
    from screening.job.archive import screen_archive
    from screening.job.incomplete import IncompleteRun
    from screening.job.verify import verify_results
    from screening.query.answers import query_results
    from screening.report.draw_image import draw_image
    from screening.report.write_report import write_report
    from screening.results.forget import forget
    from screening.results.move import move_archive
    from screening.results.runs import Run
else:
    # Loaded on first use, so that `import screening` costs neither PyTorch nor Arrow.
    _HOMES = {
        "Findings": "screening.findings.findings",
        "IncompleteRun": "screening.job.incomplete",
        "Run": "screening.results.runs",
        "draw_image": "screening.report.draw_image",
        "forget": "screening.results.forget",
        "move_archive": "screening.results.move",
        "verify_results": "screening.job.verify",
        "query_results": "screening.query.answers",
        "write_report": "screening.report.write_report",
        "screen_archive": "screening.job.archive",
        "screen_image": "screening.inference.screen_image",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


__all__ = [
    "Findings",
    "IncompleteRun",
    "Run",
    "ScreeningError",
    "UsageError",
    "draw_image",
    "forget",
    "move_archive",
    "query_results",
    "screen_archive",
    "screen_image",
    "verify_results",
    "write_report",
]
