"""OpenVINO on an x86 processor: a model's 8-bit graph, without PyTorch."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from screening.inference.backends.interface import ClassMap, Picture, Response

MAP, OUTPUT, DOUBT, LANDMARKS = "map.", "output.", "doubt.", "landmarks"
"""How the names of the graph's results begin."""
COMMON_SIZES = {(height, 1024) for height in (832, 896, 960, 1024)}
"""A graph that is compiled for one size is a tenth quicker, but each takes 100 MB."""
CONVERTER = "openvino.tools.ovc"
_FIRST_CALL = threading.Lock()
"""OpenVINO's bindings deadlock if two threads make a process's first inference together."""


class Int8Backend:
    device, precision = "cpu", "int8"

    def __init__(self, graph: bytes, callers: int | None = None) -> None:
        """Each of `callers` threads gets one core. Without a number, one image gets them all."""
        self._core = _import_openvino().Core()
        self._graph = self._core.read_model(graph)
        # Compiling drops steps that do nothing at some size, and gives a result their names too.
        self._names = [result.any_name for result in self._graph.outputs]
        self._options: dict[str, Any] = {
            # What is left in floats, such as normalization, needs more bits than bfloat16 has.
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,  # Or every worker would choose the same core.
        }
        if callers:
            self._options |= {"NUM_STREAMS": str(callers), "INFERENCE_NUM_THREADS": callers}
        self._compiled: dict[tuple[int, ...] | None, Any] = {}
        self._of_thread = threading.local()

    def run(self, pictures: Sequence[Picture]) -> list[Response]:
        return [self._run([plane[None] for plane in each.planes()]) for each in pictures]

    def _run(self, inputs: list[NDArray[Any]]) -> Response:
        results = self._infer(inputs)
        found = {name: results[index][0] for index, name in enumerate(self._names)}

        def of(kind: str) -> dict[str, NDArray[np.float32]]:
            return {k.removeprefix(kind): v for k, v in found.items() if k.startswith(kind)}

        return Response(
            [ClassMap(each.shape[0], each.shape[1], each.ravel()) for each in of(MAP).values()],
            {name: float(value) for name, value in of(OUTPUT).items()},
            found.get(LANDMARKS),
            of(DOUBT),
        )

    def _infer(self, inputs: list[NDArray[Any]]) -> Any:
        size = inputs[0].shape[1:3] if inputs[0].shape[1:3] in COMMON_SIZES else None
        if size not in self._compiled:
            with _FIRST_CALL:
                if size not in self._compiled:
                    graph = self._graph.clone()
                    if size:
                        graph.reshape({at: list(each.shape) for at, each in enumerate(inputs)})
                    compiled = self._core.compile_model(graph, "CPU", self._options)
                    results = self._request(compiled).infer(inputs, share_inputs=True)
                    self._compiled[size] = compiled
                    return results
        return self._request(self._compiled[size]).infer(inputs, share_inputs=True)

    def _request(self, compiled: Any) -> Any:
        own = self._of_thread
        if getattr(own, "compiled", None) is not compiled:
            own.compiled, own.request = compiled, compiled.create_infer_request()
        return own.request


def _import_openvino() -> Any:
    """Its model converter sends telemetry when it is imported. OpenVINO does without it."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[CONVERTER] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del sys.modules[CONVERTER]
    return openvino
