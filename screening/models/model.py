"""A model: one safetensors file of weights and settings. Loading one never runs code."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError

from screening.columns import check_class_names
from screening.errors import UsageError, make_folder
from screening.models.settings import FORMAT, ModelSettings

SHIPPED = Path(__file__).parents[1] / "weights"
SUFFIX = ".safetensors"
GRAPH = "graph"
LEAST_STRIDE = 4
"""At this stride an image already has a quarter of a million windows."""

Weights = Mapping[str, NDArray[Any]]
"""One network's state, by PyTorch's names."""


@dataclass(frozen=True)
class Model:
    settings: ModelSettings = field(compare=False)
    data: bytes = field(repr=False)
    """The whole file."""

    @classmethod
    def from_parts(
        cls, settings: ModelSettings, weights: Sequence[Weights], graph: bytes | None = None
    ) -> "Model":
        """Pack each network's weights, as 16-bit floats, with the settings."""
        check_class_names(settings.classes)
        settings = settings.model_copy(update={"format": FORMAT})
        tensors = {
            f"{index}.{key}": array.astype(
                np.float16 if array.dtype.kind == "f" else array.dtype, order="C"
            )
            for index, network in enumerate(weights)
            for key, array in network.items()
        }
        if graph:
            tensors[GRAPH] = np.frombuffer(graph, np.uint8)
        header = {"settings": settings.model_dump(mode="json"), "sha256": _checksum(tensors)}
        return cls(settings, safetensors.numpy.save(tensors, {"screening": json.dumps(header)}))

    def replace(self, **changes: object) -> "Model":
        """The same weights with other settings."""
        settings = ModelSettings(**{**dict(self.settings), **changes})
        outdated = changes.keys() & {"networks", "preprocessing", "ranges"}
        return self.from_parts(settings, self.weights(), None if outdated else self.graph())

    def with_window(self, window: int | None = None, stride: int | None = None) -> "Model":
        """A sliding-window model with another window or stride, in pixels of its frame."""
        given = {"window": window, "stride": stride}
        changes = {key: value for key, value in given.items() if value is not None}
        if not changes:
            return self
        network, *others = self.settings.networks
        if self.window is None:
            raise UsageError(
                f"The model {self.name} has no window or stride to set. --model paper has."
            )
        options = network.options | changes
        largest = self.settings.preprocessing.size
        if not (LEAST_STRIDE <= options["stride"] <= options["window"] <= largest):
            raise UsageError(
                f"The stride must be from {LEAST_STRIDE} to the window's side, or parts of the "
                f"retina would go unseen, and the window at most {largest}."
            )
        if options == network.options:
            return self
        return self.replace(networks=(network.model_copy(update={"options": options}), *others))

    def weights(self) -> list[Weights]:
        networks: list[dict[str, NDArray[Any]]] = [{} for _ in self.settings.networks]
        for name, array in safetensors.numpy.load(self.data).items():
            if name != GRAPH:
                index, _, key = name.partition(".")
                networks[int(index)][key] = array
        return list(networks)

    def graph(self) -> bytes | None:
        """All that the networks do to a frame, in 8 bits, as ONNX. Not every model has it."""
        found = safetensors.numpy.load(self.data).get(GRAPH)
        return None if found is None else found.tobytes()

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(self.data)
        partial.replace(path)

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    @property
    def window(self) -> int | None:
        """The side of its sliding window, if it is a model that has one."""
        return self.settings.networks[0].options.get("window")

    @cached_property
    def label(self) -> str:
        """The name and hash that rows carry."""
        return f"{self.name}@{hashlib.sha256(self.data).hexdigest()[:12]}"

    @cached_property
    def grading(self) -> str:
        """A hash of all that makes a grade, which no threshold and no taught finding does."""
        settings = self.settings
        heads = settings.decision.heads if settings.decision else {}
        weighed = {name.partition(".")[0] for head in heads.values() for name in head.weights}
        makers: list[object] = [settings.preprocessing]
        makers += (head.model_dump(exclude_defaults=True) for head in heads.values())
        for network, weights in zip(settings.networks, self.weights(), strict=True):
            if network.outputs or not network.classes or weighed.intersection(network.classes):
                makers += network.model_dump(exclude_defaults=True), _checksum(weights)
        return hashlib.sha256(repr(makers).encode()).hexdigest()[:12]


def check_model_target(path: Path) -> None:
    """Refuse early a place that cannot take a model, or where it would replace something else."""
    if path.parts[:1] == ("s3:",):
        raise UsageError("A model is written to a disk. Give --output a path, and copy it to S3.")
    if path.is_dir() or (path.exists() and path.suffix != SUFFIX):
        raise UsageError(f"{path} exists and is no model. Give --output a name ending in {SUFFIX}.")
    make_folder(path.parent)


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob(f"*{SUFFIX}"))}


def load_model(name_or_file: str | Path | None = None) -> Model:
    """A shipped model by its name, or a model file."""
    name = "default" if name_or_file is None else str(name_or_file)
    shipped = shipped_models()
    try:
        data = shipped.get(name, Path(name).expanduser()).read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read the model {name}: {error.strerror}. "
            f"Give a model file, or one of: {', '.join(shipped)}."
        ) from error
    return parse_model(data, name)


def parse_model(data: bytes, origin: str) -> Model:
    """The model in a file's bytes. `origin` names the file in errors."""
    try:
        tensors = safetensors.numpy.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        header = json.loads(metadata["screening"])
        version, checksum = int(header["settings"]["format"]), header["sha256"]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{origin} is not a screening model, or is cut short. "
            "Give a file that `screening train` or `screening calibrate` wrote."
        ) from error
    if version > FORMAT:
        raise UsageError(f"{origin} is a model of a newer format, {version}. Upgrade screening.")
    if checksum != _checksum(tensors):
        raise UsageError(f"The weights in {origin} are damaged. Copy the file again.")
    try:
        settings = ModelSettings.model_validate(header["settings"])
    except ValidationError as error:
        raise UsageError(f"{origin} has a bad setting: {first_problem(error)}.") from error
    check_class_names(settings.classes)
    return Model(settings, data)


def first_problem(error: ValidationError) -> str:
    # A misspelled key is both unknown and missing, and the unknown spelling says more.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    words = "there is no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join(map(str, problem['loc']))}: {words}"


def _checksum(tensors: Weights) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].tobytes())
    return digest.hexdigest()
