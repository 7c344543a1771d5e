"""Pixel metrics from counts, which add up over images however many pixels they have."""

import numpy as np
from numpy.typing import NDArray

BINS = 2**16
"""Scores are counted by the leading bits of their odds, so one bin spans under 0.4% of the odds."""

Counts = NDArray[np.int64]
"""(2, BINS): the pixels outside and inside lesions, by rising score."""


def bin_of(scores: NDArray[np.float32]) -> NDArray[np.int32]:
    odds = np.asarray(scores / np.maximum(1 - scores, np.float32(1e-9)), np.float32)
    return np.asarray(odds.view(np.int32) >> 15, np.int32)


def count_pixels(scores: NDArray[np.float32], truth: NDArray[np.bool_]) -> Counts:
    """Count probabilities in 0..1 against a mask of the same shape."""
    bins = bin_of(scores)
    inside = np.bincount(bins[truth], minlength=BINS)
    return np.stack([np.bincount(bins.ravel(), minlength=BINS) - inside, inside])


def precision_recall(counts: Counts) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """At each score that a lesion pixel has, from the highest down."""
    false, true = counts[:, ::-1].cumsum(axis=1)[:, counts[1, ::-1] > 0]
    return true / (true + false), true / max(counts[1].sum(), 1)


def average_precision(counts: Counts) -> float:
    """Not a number when there is no lesion."""
    precision, recall = precision_recall(counts)
    return float(precision @ np.diff(recall, prepend=0)) if len(recall) else np.nan


def best_cut(counts: Counts) -> tuple[float, float]:
    """The highest F1 of any threshold, and the logit of that threshold."""
    false, true = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    f1 = 2 * true / np.maximum(true + false + counts[1].sum(), 1)
    highest = BINS - 1 - f1[::-1].argmax()
    odds = (np.int32(highest) << np.int32(15)).view(np.float32)
    return float(f1.max()), float(np.log(max(float(odds), 1e-9)))


def auroc(counts: Counts) -> float:
    """The chance that a lesion pixel outscores another pixel; ties count half."""
    outside, inside = counts.astype(np.float64)
    pairs = outside.sum() * inside.sum()
    return float(inside @ (outside.cumsum() - outside / 2) / pairs) if pairs else np.nan
