"""Draws an evaluation's curves."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from screening.evaluation.grading_scores import Gradings
from screening.evaluation.lesion_scores import ClassScores
from screening.evaluation.matching import FROC_RATES
from screening.evaluation.pixels import precision_recall


def draw_lesion_curves(scores: Mapping[str, ClassScores], images: int, folder: Path) -> None:
    once = np.ones(images)
    with _plot(folder / "pixel-precision-recall.png", "Pixels", "recall", "precision") as axes:
        for name, each in scores.items():
            axes.plot(*precision_recall(each.pixel_counts(once))[::-1], label=name)
    with _plot(
        folder / "froc.png", "Strict match", "false detections an image", "sensitivity"
    ) as axes:
        for name, each in scores.items():
            axes.plot(*each.froc_curve(once), label=name)
        axes.set_xscale("log", base=2)
        axes.set_xlim(FROC_RATES[0], FROC_RATES[-1])
        axes.set_xticks(FROC_RATES, [f"{rate:g}" for rate in FROC_RATES])


def draw_referral_curves(gradings: Gradings, folder: Path) -> None:
    known = np.isfinite(gradings.referable)
    truth, scores = gradings.referable[known], gradings.ranking("referral_score")[known]
    kept, not_cleared = gradings.gradable[known], gradings["not_cleared"][known]
    if len(set(truth)) < 2 or not np.isfinite(scores).all() or not kept.any():
        return
    sensitivity, false_rate = (not_cleared[truth == side].mean() for side in (1, 0))
    with _plot(folder / "roc.png", "Referral", "1 - specificity", "sensitivity") as axes:
        axes.plot(*roc_curve(truth, scores)[:2], label="all images")
        axes.plot(false_rate, sensitivity, "o", label="the model's threshold")
    with _plot(folder / "precision-recall.png", "Referral", "recall", "precision") as axes:
        precision, recall, _ = precision_recall_curve(truth, scores)
        axes.step(recall, precision, where="post", label="all images")
    with _plot(folder / "calibration.png", "Referral", "referral_score", "share referable") as axes:
        bins = int(np.clip(kept.sum() // 15, 2, 10))
        observed, scored = calibration_curve(
            truth[kept], scores[kept], pos_label=1, n_bins=bins, strategy="quantile"
        )
        axes.plot([0, 1], [0, 1], ":", color="grey", label="perfect")
        axes.plot(scored, observed, marker="o", label="gradable images, in equal groups")


@contextmanager
def _plot(path: Path, title: str, x: str, y: str) -> Iterator[Axes]:
    figure = Figure((5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=x, ylabel=y, ylim=(-0.02, 1.02))
    axes.grid(alpha=0.3)
    yield axes
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
