"""What a model file says besides its weights."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, field_validator

from screening.models.prediction import sigmoid
from screening.retina.frame import Preprocessing

FORMAT = 3
"""The version of the model file's format. Earlier ones have fewer settings, and read the same."""
Ranges = dict[str, tuple[float, float]]
"""By the name of a layer, the lowest and highest activation that 8 bits can hold there."""
HeadName = Literal["retinopathy", "referral", "severe", "proliferative", "edema", "other"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkSettings(Section):
    """One network. Networks that give the same class or output are averaged."""

    architecture: Literal[
        "lesions", "classifier", "anatomy", "grader", "window", "whole_image", "trees"
    ]
    classes: tuple[str, ...] = ()
    """What its maps show."""
    outputs: tuple[str, ...] = ()
    """What it says of the whole image."""
    checks: tuple[str, ...] = ()
    """The classes of other networks at whose lesions it takes a second look."""
    options: dict[str, Any] = {}
    views: int = Field(default=1, ge=1, le=4)
    """Over how many mirrored and enlarged views of the frame it is averaged."""


class LesionRule(Section):
    """Which components of a class's map are lesions, and how sure that is."""

    least_peak: float = 0.0
    """The logit that a component must reach."""
    slope: float = Field(default=1.0, gt=0)
    bias: float = 0.0

    def score(self, peaks: NDArray[np.floating] | float) -> NDArray[np.float32]:
        """A map says how likely each pixel is lesion. This says how likely a component is one."""
        return sigmoid(self.slope * peaks + self.bias)


class Head(Section):
    """A logistic regression over an image's named features."""

    weights: dict[str, float]
    bias: float
    when_small: "Head | None" = None
    """For a retina with half of the frame's pixels across, which shows no small lesion."""


class Decision(Section):
    """Turns features into scores. Each head is named for what it gives the probability of."""

    heads: dict[HeadName, Head]
    threshold: float = Field(gt=0, lt=1)
    """The least `referral_score` that refers."""
    other_threshold: float = Field(default=0.5, gt=0, lt=1)
    """The least `other_score` that does."""
    urgent_threshold: float = Field(default=0.5, gt=0, lt=1)
    """The least probability of grade 3 or 4 that makes a referral urgent."""
    small_margin: float = Field(default=0.0, ge=0)
    """Added to the logit of referral in a small picture, where mild disease may not show."""

    @field_validator("heads")
    @classmethod
    def _can_refer(cls, heads: dict[HeadName, Head]) -> dict[HeadName, Head]:
        if "referral" not in heads:
            raise ValueError("there is no referral head")
        return heads


class ModelSettings(Section):
    format: int = FORMAT
    name: str = Field(pattern=r"^[\w.-]+$")
    preprocessing: Preprocessing = Preprocessing()
    networks: tuple[NetworkSettings, ...] = Field(min_length=1)
    merged: dict[str, tuple[str, ...]] = {}
    """The classes of a data set that one class of this model stands for."""
    ranges: tuple[Ranges, ...] = ()
    """Of the first networks, as far as they have been measured."""
    lesion_rules: dict[str, LesionRule] = {}
    decision: Decision | None = None
    notes: dict[str, str] = {}
    """For people: credit, licence, and how the model was made."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for network in self.networks for name in network.classes))

    def class_of(self, label: str) -> str:
        """This model's name for a class of a data set."""
        return next((name for name, labels in self.merged.items() if label in labels), label)

    def rule(self, lesion_class: str) -> LesionRule:
        return self.lesion_rules.get(lesion_class) or LesionRule()
