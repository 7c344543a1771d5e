"""The TOML file that says how a model is made."""

import re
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
from screening.models.model import LEAST_STRIDE, first_problem
from screening.models.settings import Section

Folds = list[Annotated[int, Field(ge=0, lt=FOLDS)]]
Share = Annotated[float, Field(ge=0, lt=1)]


class Schedule(Section):
    rounds: PositiveInt
    """Each round ends with a validation and a checkpoint."""
    steps_per_round: PositiveInt | None = None
    """By default a round is one epoch."""
    batch: PositiveInt
    """Over all workers together."""
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: PositiveFloat = 2e-3
    decay: float | None = Field(default=None, gt=0, le=1)
    """The rate's factor from round to round. By default it warms up, then follows a cosine."""
    weight_decay: float = Field(default=0.05, ge=0)
    keep: Literal["best", "last"] = "best"


class TeachSchedule(Schedule):
    """Short, since a longer one learns thirty examples by heart and finds fewer others."""

    rounds: PositiveInt = 4
    steps_per_round: PositiveInt | None = 60
    batch: PositiveInt = 6
    learning_rate: PositiveFloat = 1e-3
    keep: Literal["best", "last"] = "last"


class BaseRecipe(Section):
    name: str = Field(pattern=r"^[\w.-]+$")
    data: list[Path] = Field(min_length=1)
    photographs: Path | None = None
    """The folder of a CSV's images if not its own, or photographs to set patches into."""
    validation_folds: Folds = Field([0], min_length=1)
    """Patients are dealt into ten folds. These are kept from training."""
    int8: bool = True
    """Whether the model gets an 8-bit graph, which a part of another model has no use for."""
    notes: dict[str, str] = {}

    @property
    def models(self) -> list[str]:
        """The models that it builds on."""
        return []


class NetworkRecipe(BaseRecipe):
    schedule: Schedule
    seed: int = 0
    workers: PositiveInt = 1
    gpu: bool | None = None
    """By default, GPUs are used if there is one for each worker."""


class TunableRecipe(NetworkRecipe):
    start: str | None = None
    """A model whose first network it goes on from. A whole-image one may take its encoder."""

    @property
    def models(self) -> list[str]:
        return [self.start] if self.start else []


class LesionRecipe(TunableRecipe):
    """Trains a patch network."""

    method: Literal["lesions"]
    classes: list[str] = Field(min_length=1)
    options: dict[str, Any] = {}
    patch: int = Field(256, ge=64, multiple_of=32)
    retina_width: PositiveInt | None = None
    """For cropped patches: how many pixels wide the retina was in their photographs."""
    healthy_folds: Folds = []
    """The folds whose grade-0 images serve as examples of no lesion."""
    mined_share: Share = Field(0.0, le=0.4)
    """Of the patches, those centered on the network's own mistakes on healthy eyes."""


class ClassifierRecipe(TunableRecipe):
    """Trains the network that judges the whole image."""

    method: Literal["grader"]
    encoder: Literal["efficientnet_lite0", "convnext_atto", "convnext_tiny", "dinov2_base"] = (
        "convnext_atto"
    )
    encoder_share: float | None = Field(None, gt=0, le=1)
    """Of the learning rate, what the encoder's last layers get. Its first get less still."""
    distill: list[str] = []
    """Models of this method whose features and outputs it learns to imitate."""
    teacher: str | None = None
    """A lesion model. Its maps say where to look, and its lesions get the second look."""
    anatomy: str | None = None
    """An anatomy model, by which drawn findings are set on the disc and the macula."""
    cache: Path | None = None
    """A folder that keeps the framed images for the next training. By default they are deleted."""
    drawn_share: Share = 0.0
    """Of the pictures, those on which a serious finding is drawn."""
    impostor_share: Share = 0.05
    """Of the pictures, those that are drawn and show no retina."""
    grade_4_weight: PositiveFloat = 1.0
    """How much more often than others a grade-4 image is shown."""

    @property
    def models(self) -> list[str]:
        return [name for name in (self.start, self.teacher, self.anatomy, *self.distill) if name]


class AnatomyRecipe(NetworkRecipe):
    """Trains the network that finds the disc and the fovea."""

    method: Literal["anatomy"]
    cache: Path | None = None
    most_per_camera: PositiveInt = 1000
    """Bounds the images without landmarks, which it labels itself."""


class TeachRecipe(NetworkRecipe):
    """Adds classes to a model, from a few examples of each."""

    method: Literal["teach"]
    start: str = "default"
    classes: list[str] = []
    """By default, all in the data that the model lacks."""
    retina_width: PositiveInt | None = None
    validation_folds: Folds = []
    schedule: TeachSchedule = TeachSchedule()

    @property
    def models(self) -> list[str]:
        return [self.start]


class PatchRecipe(TunableRecipe):
    """Trains a classifier of patches, to be run as a sliding window (Lam et al., 2018)."""

    method: Literal["patches"]
    classes: list[str] = Field(min_length=1)
    merged: dict[str, tuple[str, ...]] = {}
    """The classes of the data that one class of the model stands for."""
    backbone: Literal["alexnet", "vgg16", "googlenet", "resnet18", "inception_v3"] = "googlenet"
    window: int = Field(128, ge=16, le=2048)
    stride: int = Field(32, ge=LEAST_STRIDE)
    patch_factor: PositiveFloat = 1.0
    """How many times the paper's numbers of patches to cut."""
    wide_share: Share = 0.0
    """Of the small lesions, those cut at about a window's size instead of closely."""
    turn: bool = False
    """Also mirror patches and turn them by quarters, which the paper does not."""
    labeller: str | None = None
    """A model that marks `high_risk` places on grade-4 images."""

    @model_validator(mode="after")
    def _sees_everything(self) -> Self:
        if self.stride > self.window:
            raise ValueError("the stride must not exceed the window")
        return self

    @property
    def models(self) -> list[str]:
        return [name for name in (self.start, self.labeller) if name]


class WholeImageRecipe(NetworkRecipe):
    """Trains the whole-image paper's network to tell retinopathy from none."""

    method: Literal["whole_image"]
    augment: bool = True


class TreesRecipe(BaseRecipe):
    """Fits one of the whole-image paper's XGBoost baselines."""

    method: Literal["trees"]
    features: Literal["exudates", "red_lesions", "microaneurysms", "vessels"]
    depth: PositiveInt = 6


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
    healthy_data: list[str] = []
    """The data sets of which that holds, by name. By default, all."""
    lesion_folds: Folds = []
    """The folds whose masks the parts never saw."""
    sensitivity: Share = 0.96
    specificity: Share = 0.8
    """The least on any camera. Where it leaves room, the threshold moves toward `sensitivity`."""
    small_specificity: Share | None = None
    """A lower one for small pictures, which hide mild disease."""
    other_share: Share = 0.03
    """Of the normal eyes, those that `other_score` may refer."""
    urgent_share: Share = 0.02
    """Of the eyes of grades 0 and 1, those that may be called urgent."""

    @model_validator(mode="after")
    def _a_view_count_for_each_part(self) -> Self:
        if self.views and len(self.views) != len(self.parts):
            raise ValueError("views needs one number for each of the parts")
        return self

    @property
    def models(self) -> list[str]:
        return self.parts


Recipe = (
    LesionRecipe
    | ClassifierRecipe
    | AnatomyRecipe
    | TeachRecipe
    | PatchRecipe
    | WholeImageRecipe
    | TreesRecipe
    | DecisionRecipe
)


def read_recipe(path: Path, changes: Sequence[str] = (), **given: object) -> Recipe:
    """Those of `given` that are not empty replace the file's keys."""
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read the recipe {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UsageError(f"The recipe {path} is not TOML in UTF-8: {error}.") from error
    keys |= {key: value for key, value in given.items() if value}
    return check_recipe(keys, changes, f"The recipe {path}" + ", with --set," * bool(changes))


def check_recipe(keys: dict[str, Any], changes: Sequence[str], origin: str) -> Recipe:
    """`changes` are lines of TOML, such as `schedule.rounds = 2`, that override the keys."""
    for change in changes:
        try:
            _merge(keys, tomllib.loads(change))
        except ValueError as error:
            raise UsageError(
                f"--set {change} is not TOML. Write it like schedule.rounds=2 or 'name=\"mine\"'."
            ) from error
    try:
        recipes: TypeAdapter[Recipe] = TypeAdapter(Annotated[Recipe, Field(discriminator="method")])
        return recipes.validate_python(keys)
    except ValidationError as error:
        # Pydantic puts the method in front of the key.
        problem = first_problem(error).removeprefix(str(keys.get("method"))).lstrip(".: ")
        raise UsageError(f"{origin} is wrong: {problem}.") from error


def name_for(model_file: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", model_file.stem) or "model"


def _merge(keys: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(keys.get(key), dict):
            _merge(keys[key], value)
        else:
            keys[key] = value
