"""Joins models."""

from collections.abc import Sequence

from screening.models.model import Model
from screening.models.settings import ModelSettings


def ensemble(name: str, parts: Sequence[Model], views: Sequence[int] = ()) -> Model:
    """One model that holds the networks of all parts. `views` has a number for each part."""
    networks = tuple(
        network.model_copy(update={"views": count})
        for part, count in zip(parts, views or [1] * len(parts), strict=True)
        for network in part.settings.networks
    )
    weights = [network for part in parts for network in part.weights()]
    return Model.from_parts(ModelSettings(name=name, networks=networks), weights)
