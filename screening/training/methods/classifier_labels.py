"""What the whole-image network is told of each image, and how often it is shown it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from screening.datasets.labels import LabelledImage
from screening.datasets.other_findings import NAMED_IN_REPORTS, RARE
from screening.models.classifier import CHECKED_OUTPUTS

GRADES = ("grade_1", "grade_2", "grade_3", "grade_4")
"""Each stands for that grade or worse."""
NAMED = (
    "drusen",
    "dry_degeneration",
    "wet_degeneration",
    "pathological_myopia",
    "occlusion",
    "laser_scars",
    "membrane",
    "glaucoma",
)
"""Telling these apart teaches it more than `other` alone would. No column reports them."""
WEIGHTS = {
    **dict(zip(GRADES, (1.0, 1.5, 0.7, 0.5), strict=True)),
    "edema": 0.5,
    "other": 1.3,
    "quality": 0.3,
    "sharp": 0.6,
    "fundus": 0.7,
    **dict.fromkeys(NAMED, 0.4),
    **dict(zip(CHECKED_OUTPUTS, (0.5, 0.7, 0.2), strict=True)),
}
"""Each output's weight in the loss."""

USUAL_SHARES = (0.3, 0.22, 0.06, 0.02)
"""Of each of `GRADES`, in the archive for which the outputs are probabilities."""
CAMERA_EXPONENT = -0.3
"""A camera with few images is drawn more often, though far less than its equal share."""
SCARCE_WEIGHT = 2.5
"""For the serious findings of which there are only dozens."""


def labels_of(image: LabelledImage, sharpness: float) -> dict[str, float]:
    """`sharpness` is the share that degrading the picture has left. What is unknown is absent."""
    labels = {
        "fundus": 1.0,
        "sharp": sharpness * (0.97 if image.clarity is None else image.clarity),
    }
    if image.good_quality is not None or sharpness == 0:
        labels["quality"] = sharpness * bool(image.good_quality)
    if sharpness == 0:
        return labels
    if image.grade is not None:
        for names in (GRADES, CHECKED_OUTPUTS):
            labels |= {name: float(image.grade > step) for step, name in enumerate(names)}
    if image.edema is not None or image.grade == 0:
        labels["edema"] = float(bool(image.edema))
    if image.serious is not None:
        labels["other"] = float(image.serious)
    if image.findings is not None:
        labels |= {name: float(name in image.findings) for name in NAMED}
    return labels


def chances_of(images: Sequence[LabelledImage], grade_4_weight: float) -> NDArray[np.float64]:
    cameras = Counter(image.camera for image in images)
    scarce = NAMED_IN_REPORTS - {"pathological_myopia"} | {RARE}
    chances = np.array([cameras[image.camera] ** CAMERA_EXPONENT for image in images])
    chances[[image.grade == 4 for image in images]] *= grade_4_weight
    chances[[bool(scarce & (image.findings or set())) for image in images]] *= SCARCE_WEIGHT
    return np.asarray(chances / chances.sum())


def camera_offsets(
    images: Sequence[LabelledImage], chances: NDArray[np.float64]
) -> dict[str, dict[str, float]]:
    """By camera and output: how much likelier disease is in its data set than usual, as a logit.

    Training adds it to the output. Without it, knowing the camera would pay, and a hospital's
    camera would raise every score.
    """
    grades = np.array([image.grade for image in images], np.float64)
    cameras = np.array([image.camera for image in images])
    offsets: dict[str, dict[str, float]] = {}
    for camera in set(cameras):
        counts = len(images) * chances * (cameras == camera)
        logits = [
            np.log((1 + counts @ (grades > step)) / (1 + counts @ (grades <= step)))
            - np.log(usual / (1 - usual))
            for step, usual in enumerate(USUAL_SHARES)
        ]
        offsets[camera] = dict(zip((*GRADES, *CHECKED_OUTPUTS), logits * 2, strict=False))
    return offsets
