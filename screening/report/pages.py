"""Fills the report's templates. Every value is escaped on its way in."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from screening.report import wording
from screening.report.cases import Case, Layers
from screening.report.overview import Overview
from screening.report.palette import DIMMED, class_styles, heat_colors
from screening.report.scope import Row, Scope
from screening.report.worklists import Worklist


class Pages:
    def __init__(
        self,
        classes: Sequence[str],
        scope: Scope,
        worklists: Sequence[Worklist],
        replaced: Sequence[Row],
    ) -> None:
        self._classes, self._worklists = classes, worklists
        self._templates = Environment(
            loader=PackageLoader("screening.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        scale = heat_colors(np.linspace(0, 1, 11, dtype=np.float32)[None])[0]
        self._templates.globals.update(
            ACTIONS=wording.ACTIONS,
            GRADES=wording.GRADES,
            DIMMED=DIMMED,
            HEAT_SCALE=", ".join(f"#{color.tobytes().hex()}" for color in scale),
            styles=class_styles(classes),
            scope=scope,
            replaced=replaced,
            worklists=worklists,
        )
        self._templates.filters.update(
            in_words=wording.in_words,
            headline=wording.headline,
            explanation=wording.explanation,
            number="{:,}".format,
            score="{:.2f}".format,
            minute="{:%Y-%m-%d %H:%M} UTC".format,
            counted=lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
            share=lambda part, whole: f"{part / (whole or 1):.1%}",
            points=lambda polygon: " ".join(f"{x:.1f},{y:.1f}" for x, y in polygon),
        )

    def case(self, case: Case, layers: Layers, fellows: Sequence[Case], here: str) -> bytes:
        """`here` names the list that it belongs to."""
        return self._fill("case", root="../", here=here, case=case, layers=layers, fellows=fellows)

    def lists(self, cases: Mapping[str, Case]) -> Iterator[tuple[str, bytes]]:
        """`cases` is by path."""
        # A script, since a page that is opened from a disk may not fetch JSON.
        index = {
            each.name: [[self._entry(cases[row["path"]]) for row in v.rows] for v in each.visits]
            for each in self._worklists
        }
        yield "cases.js", f"const CASES = {json.dumps(index)};\n".encode()
        for each in self._worklists:
            page = self._fill("list", root="", here=each.name, worklist=each, cases=cases)
            yield f"{each.name}.html", page

    def index(self, overview: Overview) -> bytes:
        now = datetime.now(UTC)
        return self._fill("index", root="", here="index", overview=overview, made_at=now)

    def _fill(self, template: str, **values: object) -> bytes:
        return self._templates.get_template(f"{template}.html").render(values).encode()

    def _entry(self, case: Case) -> dict[str, object]:
        """What a list's filter goes by."""
        row = case.row
        texts = [row[column] for column in ("patient_id", "path", "eye", "reason", "run_id")]
        texts += [wording.headline(row), *(value for _, value in row["extra"] or ())]
        return {
            "id": case.id,
            "text": " ".join(filter(None, texts)),
            "day": row["taken_on"] and row["taken_on"].isoformat(),
            "grade": row["grade"],
            "lesions": [name for name in self._classes if row[f"{name}_count"]],
        }


def assets() -> Iterator[tuple[str, bytes]]:
    for asset in files(__package__).joinpath("assets").iterdir():
        yield asset.name, asset.read_bytes()
