"""Joins models."""

from collections.abc import Sequence

from screening.network.model import Model
from screening.network.settings import Settings


def ensemble(name: str, parts: Sequence[Model], views: Sequence[int] = ()) -> Model:
    """One model that holds the networks of all parts. `views` has a number for each part."""
    networks = tuple(
        network.model_copy(update={"views": count})
        for part, count in zip(parts, views or [1] * len(parts), strict=True)
        for network in part.settings.networks
    )
    weights = [network for part in parts for network in part.weights()]
    return Model.from_parts(Settings(name=name, networks=networks), weights)
