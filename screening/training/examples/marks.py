"""Turns points and boxes into the masks that a lesion network learns from."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.datasets.labels import Mark
from screening.retina.frame import Frame
from screening.training.examples.subject import Subject, make_subject, unpack

REACH = 40
"""Frame pixels from a point that its lesion may extend. A larger one needs a box."""
LEVELS = (0.45, 0.55, 0.65, 0.75, 0.85)
"""Shares of a point's contrast. Its lesion ends at the lowest that closes around it."""
LEAST_RADIUS = 3
DOUBT = 8
"""Frame pixels outside an outline in which the lesion may go on."""


def marked_subject(frame: Frame, marks: Sequence[Mark], classes: Sequence[str]) -> Subject:
    subject, geometry = make_subject(frame), frame.geometry
    masks = {name: np.zeros_like(frame.mask) for name in classes}
    for mark in marks:
        if (mask := masks.get(mark.lesion_class)) is None:
            continue
        center = geometry.to_frame(np.array([mark.x, mark.y]))
        x, y = center.round().astype(int).clip(0, np.array(mask.shape[::-1]) - 1).tolist()
        if mark.width:
            axes = mark.width / geometry.step_x, mark.height / geometry.step_y
            cv2.ellipse(mask, (tuple(center), axes, 0), 255, -1)
        else:
            window = np.s_[max(y - REACH, 0) : y + REACH, max(x - REACH, 0) : x + REACH]
            mask[window][outline(unpack(subject.pixels[window]), min(x, REACH), min(y, REACH))] = (
                255
            )
    subject.targets = np.dstack(list(masks.values()))
    subject.unsure = around_lesions(subject.targets)
    return subject


def around_lesions(targets: NDArray[np.uint8]) -> NDArray[np.uint8]:
    marked = targets.max(axis=2)
    return np.asarray(widen(marked, DOUBT) - marked, np.uint8)


def widen(mask: NDArray[np.uint8], pixels: int) -> NDArray[np.uint8]:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    return np.asarray(cv2.dilate(mask, disc), np.uint8)


def outline(pixels: NDArray[np.float32], x: int, y: int) -> NDArray[np.bool_]:
    """The pixels around (x, y) that differ from their surroundings in the way that it does."""
    rows, columns = np.indices(pixels.shape[:2])
    distance = np.hypot(columns - x, rows - y)
    change = cv2.GaussianBlur(pixels, (0, 0), 1.2) - np.median(pixels[distance < REACH], axis=0)
    color = change[distance <= 2].mean(axis=0)
    likeness = change @ color / max(float(color @ color), 1e-6)
    for level in LEVELS:
        alike = (likeness > level) | (distance <= 1)
        labels = cv2.connectedComponents(alike.view(np.uint8), connectivity=4)[1]
        lesion = np.asarray(labels == labels[y, x])
        if distance[lesion].max() < REACH - 2:
            return lesion
    return np.asarray(distance <= LEAST_RADIUS)
