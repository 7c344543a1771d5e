"""Makes one listed image's pictures: the photograph, its outlines and its heat maps."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import simplejpeg

from screening.errors import ScreeningError
from screening.findings.findings import Findings
from screening.inference.pipeline import Pipeline
from screening.reading.formats import open_photograph
from screening.reading.photograph import Photograph
from screening.reasons import Reason, Unfit
from screening.report.lesions import Lesion, outline_lesions
from screening.report.palette import heat_colors
from screening.report.pictures import fitted
from screening.report.scope import Row
from screening.results.folder import ResultsFolder
from screening.storage.locations import name_of
from screening.storage.store import StorageError
from screening.storage.stores import Stores

PICTURE_SIDE = 2560
"""Twice what the network sees of a retina, even between wide margins."""
THUMBNAIL_SIDE = 264


@dataclass(frozen=True)
class Case:
    """A listed image."""

    row: Row
    absence: str | None = None
    """Why there is no picture of it."""

    @property
    def id(self) -> str:
        """Names its files, since its own name may be anything."""
        return hashlib.sha256(self.row["path"].encode()).hexdigest()[:16]

    @property
    def file_name(self) -> str:
        return name_of(self.row["path"])


@dataclass(frozen=True)
class Layers:
    """What lies over its photograph."""

    lesions: Sequence[Lesion] = ()
    heat_box: dict[str, float] | None = None
    """The `x`, `y`, `width` and `height` of its heat maps, in pixels of the photograph."""
    threshold: float | None = None
    note: str | None = None


@dataclass
class Illustrator:
    """Threads may share one."""

    folder: ResultsFolder
    _stores: Stores = field(default_factory=Stores)
    _pipelines: dict[str, Pipeline] = field(default_factory=dict)
    _network: threading.Lock = field(default_factory=threading.Lock)

    def illustrate(self, row: Row, lesions: Sequence[Row]) -> tuple[Case, Layers, dict[str, bytes]]:
        """Also returns the picture files, by the ends of their names."""
        if row["status"] == "error":
            return Case(row, "This file could not be read."), Layers(), {}
        try:
            data = self._stores.read(row["path"])
            if hashlib.sha256(data).hexdigest() != row["sha256"]:
                # Old lesions on a new picture would mislead.
                return Case(row, "The file has changed since it was screened."), Layers(), {}
            photograph = open_photograph(data)
            files = _pictures(photograph)
        except (ScreeningError, Unfit) as error:
            gone = isinstance(error, StorageError) and error.reason is Reason.MISSING
            return Case(row, "The file is gone." if gone else str(error)), Layers(), {}
        if row["status"] != "ok":
            return Case(row), Layers(), files
        layers, heat_maps = self._layers(row, lesions, photograph)
        return Case(row), layers, files | heat_maps

    def _layers(
        self, row: Row, lesions: Sequence[Row], photograph: Photograph
    ) -> tuple[Layers, dict[str, bytes]]:
        try:
            with self._network:
                if row["model"] not in self._pipelines:
                    self._pipelines[row["model"]] = Pipeline(self.folder.model(row["model"]))
                pipeline = self._pipelines[row["model"]]
                findings = pipeline.screen(photograph)
        except ScreeningError as error:
            return Layers(outline_lesions(lesions, None), note=f"No heat maps. {error}"), {}
        decision, again = pipeline.model.settings.decision, findings.summary["action"]
        layers = Layers(
            outline_lesions(lesions, findings),
            _heat_box(findings),
            decision.threshold if decision else None,
            None if again == row["action"] else f"Screened again here, it comes out as {again}.",
        )
        return layers, {
            f"{name}.png": cv2.imencode(".png", heat_colors(each)[..., [2, 1, 0, 3]])[1].tobytes()
            for name, each in findings.maps.items()
        }


def _pictures(photograph: Photograph) -> dict[str, bytes]:
    # Encoded anew, so that no header of the source, with a name in it, comes along.
    return {
        ending: simplejpeg.encode_jpeg(fitted(photograph, side), quality, colorsubsampling="444")
        for ending, side, quality in [("jpg", PICTURE_SIDE, 90), ("thumb.jpg", THUMBNAIL_SIDE, 80)]
    }


def _heat_box(findings: Findings) -> dict[str, float] | None:
    if (geometry := findings.geometry) is None or not findings.maps:
        return None
    height, width = next(iter(findings.maps.values())).shape
    return {
        "x": geometry.left - 0.5,
        "y": geometry.top - 0.5,
        "width": width * geometry.step_x,
        "height": height * geometry.step_y,
    }
