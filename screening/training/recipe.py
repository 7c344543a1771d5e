"""The TOML file that says how a model is made."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from screening.datasets.labels import FOLDS
from screening.errors import UsageError
from screening.network.model import first_problem
from screening.network.settings import Section

Folds = list[Annotated[int, Field(ge=0, lt=FOLDS)]]
Share = Annotated[float, Field(ge=0, lt=1)]


class Schedule(Section):
    rounds: PositiveInt
    """Each round ends with a validation and a checkpoint."""
    steps_per_round: PositiveInt
    batch: PositiveInt
    """Over all workers together."""
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 2e-3
    weight_decay: float = Field(default=0.05, ge=0)
    keep: Literal["best", "last"] = "best"

    @property
    def steps(self) -> int:
        return self.rounds * self.steps_per_round


class BaseRecipe(Section):
    name: str = Field(pattern=r"^[\w.-]+$")
    data: list[Path] = Field(min_length=1)
    validation_folds: Folds = Field([0], min_length=1)
    """Patients are dealt into ten folds. These are kept from training."""
    notes: dict[str, str] = {}

    @property
    def models(self) -> list[str]:
        """The models that it builds on."""
        return []


class NetworkRecipe(BaseRecipe):
    schedule: Schedule
    seed: int = 0
    start: str | None = None
    """A model whose first network it goes on from. A grader may take only its ConvNeXt."""

    @property
    def models(self) -> list[str]:
        return [self.start] if self.start else []


class LesionRecipe(NetworkRecipe):
    """Trains a patch network."""

    method: Literal["lesions"]
    classes: list[str] = Field(min_length=1)
    options: dict[str, Any] = {}
    patch: int = Field(256, ge=64, multiple_of=32)
    healthy_folds: Folds = []
    """The folds whose grade-0 images serve as examples of no lesion."""
    mined_share: Share = Field(0.0, le=0.4)
    """Of the patches, those centered on the network's own mistakes on healthy eyes."""


class GraderRecipe(NetworkRecipe):
    """Trains the network that judges the whole image."""

    method: Literal["grader"]
    teacher: str | None = None
    """A lesion model. Its maps tell the grader where to look."""
    impostor_share: Share = 0.05
    """Of the pictures, those that are drawn and show no retina."""
    grade_4_weight: PositiveFloat = 1.0
    """How much more often than others a grade-4 image is shown."""

    @property
    def models(self) -> list[str]:
        return [name for name in (self.start, self.teacher) if name]


class DecisionRecipe(BaseRecipe):
    """Joins trained networks in one model, and fits its heads and thresholds."""

    method: Literal["decision"]
    parts: list[str] = Field(min_length=1)
    views: list[Annotated[int, Field(ge=1, le=4)]] = []
    """For each part, how many views of an image it is averaged over."""
    most_per_camera: PositiveInt | None = None
    """Bounds the graded images outside the validation folds, where the parts are slow."""
    healthy_folds: Folds = []
    """The folds whose healthy eyes the parts trained on. Their maps are too clean to learn from."""
    lesion_folds: Folds = []
    """The folds whose masks the parts never saw."""
    sensitivity: Share = 0.96
    specificity: Share = 0.8

    @model_validator(mode="after")
    def _a_view_count_for_each_part(self) -> Self:
        if self.views and len(self.views) != len(self.parts):
            raise ValueError("views needs one number for each of the parts")
        return self

    @property
    def models(self) -> list[str]:
        return self.parts


Recipe = LesionRecipe | GraderRecipe | DecisionRecipe


def read_recipe(path: Path, changes: Sequence[str] = (), data: Sequence[Path] = ()) -> Recipe:
    """`changes` are lines of TOML, such as `schedule.rounds = 2`, that override the file's."""
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read the recipe {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UsageError(f"The recipe {path} is not TOML in UTF-8: {error}.") from error
    for change in changes:
        try:
            _merge(keys, tomllib.loads(change))
        except ValueError as error:
            raise UsageError(
                f"--set {change} is not TOML. Write it like schedule.rounds=2 or 'name=\"mine\"'."
            ) from error
    if data:
        keys["data"] = data
    try:
        recipes: TypeAdapter[Recipe] = TypeAdapter(Annotated[Recipe, Field(discriminator="method")])
        return recipes.validate_python(keys)
    except ValidationError as error:
        # Pydantic puts the method in front of the key.
        problem = first_problem(error).removeprefix(str(keys.get("method"))).lstrip(".: ")
        raise UsageError(f"The recipe {path} is wrong: {problem}.") from error


def _merge(keys: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(keys.get(key), dict):
            _merge(keys[key], value)
        else:
            keys[key] = value
