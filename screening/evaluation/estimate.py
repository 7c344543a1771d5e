"""A measured figure with its bootstrap interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    """The middle 95% of the resamples."""


Weights = NDArray[np.float64]
"""How many times each image counts."""


def measure(statistic: Callable[[Weights], float], patients: Sequence[str]) -> Estimate | None:
    """Whole patients are resampled, since one patient's images are not independent.

    None where the statistic is undefined, such as an AUROC over one class.
    """
    names, patient = np.unique(patients, return_inverse=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        if not len(names) or np.isnan(value := statistic(np.ones(len(patient)))):
            return None
        even = np.full(len(names), 1 / len(names))
        draws = np.random.default_rng(0).multinomial(len(names), even, RESAMPLES)
        values = [statistic(draw[patient].astype(np.float64)) for draw in draws]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return Estimate(float(value), float(low), float(high))


def share(values: NDArray[np.float64], weights: Weights) -> float:
    known = np.isfinite(values)
    return float(weights[known] @ values[known] / weights[known].sum())


def measure_share(outcomes: NDArray[np.float64], patients: Sequence[str]) -> Estimate | None:
    """The share of ones among the outcomes that are known."""
    figure = measure(partial(share, outcomes), patients)
    if figure is None or 0 < figure.value < 1:
        return figure
    # With no exception in the sample every resample agrees, so take the exact binomial bound.
    bound = 0.025 ** (1 / len(np.unique(np.asarray(patients)[np.isfinite(outcomes)])))
    return Estimate(1.0, bound, 1.0) if figure.value else Estimate(0.0, 0.0, 1 - bound)
