"""Picks the quickest back end for a model on this processor."""

import os
import platform
from contextlib import suppress
from importlib.util import find_spec

from screening.cores import PRECISION_VARIABLE
from screening.inference.backends.int8 import Int8Backend
from screening.inference.backends.interface import Backend
from screening.models.model import Model


def runs_int8() -> bool:
    return platform.machine() in ("x86_64", "AMD64") and find_spec("openvino") is not None


def cpu_backend(model: Model, callers: int | None = None) -> Backend:
    """For `callers` threads with a core each, or else for one image at a time on all cores."""
    if os.environ.get(PRECISION_VARIABLE) != "float32" and runs_int8() and (graph := model.graph()):
        with suppress(RuntimeError):  # A graph that is newer than this OpenVINO.
            return Int8Backend(graph, callers)
    from screening.inference.backends.cpu import CpuBackend

    return CpuBackend(model)
