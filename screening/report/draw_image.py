"""Draws one image's overlay and heat maps to a PNG."""

import os
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from screening.errors import ScreeningError, UsageError
from screening.findings.findings import Findings
from screening.inference.screen_image import screen_image
from screening.reading.formats import open_photograph
from screening.reading.photograph import photograph_from_array
from screening.report.lesions import outline_lesions
from screening.report.palette import DIMMED, class_styles, heat_colors
from screening.report.pictures import fitted
from screening.report.wording import ACTIONS, headline, in_words

WIDTH = 1600
HEAT_MAPS_ACROSS = 2
CAPTION_HEIGHT = 48
SMOOTHING = 2
"""Pillow draws jagged lines, so they are drawn this much larger, and reduced."""


def draw_image(
    image: str | os.PathLike[str] | NDArray[Any],
    png: str | os.PathLike[str],
    model: str | Path | None = None,
) -> Findings:
    """Screen a file or an RGB array, draw what was found to `png`, and return the findings."""
    target = Path(png).expanduser()
    if target.suffix.lower() != ".png":
        raise UsageError(f"{target} is not a PNG's name. End it in .png.")
    findings = screen_image(image, model)
    if findings.summary["status"] == "error":
        raise ScreeningError(f"There is nothing to draw. {findings.summary['detail']}")
    if isinstance(image, np.ndarray):
        photograph = photograph_from_array(image)
    elif target.exists() and target.samefile(Path(image).expanduser()):
        raise UsageError("The drawing would replace the photograph. Give it another name.")
    else:
        photograph = open_photograph(Path(image).expanduser().read_bytes())
    sheet = _sheet(Image.fromarray(fitted(photograph, WIDTH)), findings)
    try:
        sheet.save(target, compress_level=3)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}.") from error
    return findings


def _sheet(picture: Image.Image, findings: Findings) -> Image.Image:
    row, styles = findings.summary, class_styles(list(findings.logits))
    scale = WIDTH / max(picture.size)
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    cell = (WIDTH // HEAT_MAPS_ACROSS, ceil(size[1] / HEAT_MAPS_ACROSS) + CAPTION_HEIGHT)
    top = size[1] + 2 * CAPTION_HEIGHT
    sheet = Image.new("RGB", (WIDTH, top + cell[1] * ceil(len(styles) / HEAT_MAPS_ACROSS)))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(CAPTION_HEIGHT / 2)

    def caption(x: float, y: int, words: str, color: str = "white") -> float:
        """Returns where the next one can start."""
        pen.text((x + 16, y + CAPTION_HEIGHT / 2), words, color, font, "lm")
        return x + 32 + pen.textlength(words, font)

    score = "" if row["referral_score"] is None else f" · score {row['referral_score']:.2f}"
    caption(0, 0, f"{ACTIONS[row['action']]} · {headline(row)}{score}")
    sheet.paste(_overlay(picture, findings, size), ((WIDTH - size[0]) // 2, 2 * CAPTION_HEIGHT))
    legend_at = caption(0, CAPTION_HEIGHT, row["detail"]) if row["detail"] else 0
    small = picture.resize((ceil(size[0] / HEAT_MAPS_ACROSS), cell[1] - CAPTION_HEIGHT))
    for place, (name, style) in enumerate(styles.items()):
        count = f"{in_words(name)}: {row[f'{name}_count']}"
        legend_at = caption(legend_at, CAPTION_HEIGHT, count, style.color)
        x, y = place % HEAT_MAPS_ACROSS * cell[0], top + place // HEAT_MAPS_ACROSS * cell[1]
        caption(x, y, f"{in_words(name)} heat map · score {row[f'{name}_score']:.2f}")
        heat_map = _heat_map(small, findings.probability_map(name))
        sheet.paste(heat_map, (x + (cell[0] - small.width) // 2, y + CAPTION_HEIGHT))
    return sheet


def _overlay(picture: Image.Image, findings: Findings, size: tuple[int, int]) -> Image.Image:
    width, height = findings.summary["width"], findings.summary["height"]
    large = picture.resize((size[0] * SMOOTHING, size[1] * SMOOTHING))
    pen, styles = ImageDraw.Draw(large), class_styles(list(findings.logits))
    scale = np.divide(large.size, (width, height))
    for lesion in outline_lesions(findings.lesions.to_pylist(), findings):
        style = styles[lesion.lesion_class]
        if style.ringed:
            center = (np.array([lesion.x, lesion.y]) + 0.5) * scale - 0.5
            radius = lesion.ring_radius(width, height) * scale[0]
            pen.circle(center.tolist(), radius, outline=style.color, width=2 * SMOOTHING)
        else:
            points = (lesion.outline + 0.5) * scale - 0.5
            pen.line([*points.flat, *points[0]], style.color, 2 * SMOOTHING, "curve")
    return large.reduce(SMOOTHING)


def _heat_map(picture: Image.Image, probability: NDArray[np.float32]) -> Image.Image:
    grey = picture.convert("L").point(lambda level: round(level * DIMMED)).convert("RGBA")
    small = cv2.resize(probability, picture.size, interpolation=cv2.INTER_AREA)
    return Image.alpha_composite(grey, Image.fromarray(heat_colors(np.asarray(small, np.float32))))
