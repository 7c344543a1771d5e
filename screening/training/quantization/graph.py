"""Exports all that a model's networks do to a frame, as one ONNX graph for frames of any size."""

import logging
import warnings

import torch
from torch import Tensor, nn
from torch.export import Dim

from screening.inference.backends.int8 import DOUBT, LANDMARKS, MAP, OUTPUT
from screening.inference.backends.networks import Networks
from screening.models.prediction import MAP_STRIDE
from screening.retina.frame import FRAME_MULTIPLE


class _Named(nn.Module):
    def __init__(self, networks: Networks) -> None:
        super().__init__()
        self.networks = networks

    def forward(self, pixels: Tensor, masks: Tensor, interiors: Tensor) -> dict[str, Tensor]:
        found = self.networks(pixels, masks, interiors)
        kinds = {MAP: found.maps, OUTPUT: found.outputs, DOUBT: found.doubts}
        named = {kind + name: each for kind, own in kinds.items() for name, each in own.items()}
        return named if found.landmarks is None else named | {LANDMARKS: found.landmarks}


def export_graph(networks: Networks, size: int) -> bytes:
    """`size` is the frame's longer side."""
    most = max(-(-size // FRAME_MULTIPLE), 2)
    side, rows, columns = (
        most * FRAME_MULTIPLE,
        Dim("rows", min=1, max=most),
        Dim("columns", min=1, max=most),
    )
    masks = torch.ones(1, side, side, dtype=torch.uint8)
    example = (
        torch.zeros(1, side, side, 3, dtype=torch.uint8),
        masks,
        masks[:, ::MAP_STRIDE, ::MAP_STRIDE] > 0,
    )
    cells = FRAME_MULTIPLE, FRAME_MULTIPLE, FRAME_MULTIPLE // MAP_STRIDE
    shapes = [{1: each * rows, 2: each * columns} for each in cells]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.export.export(_Named(networks).eval(), example, dynamic_shapes=shapes)
        names = list(program.call_spec.out_spec.context)
        exported = torch.onnx.export(program, output_names=names, verbose=False)
    assert exported is not None
    graph = exported.model_proto
    for part in (
        graph.graph,
        *graph.graph.node,
        *graph.graph.value_info,
        *graph.graph.initializer,
        *graph.graph.input,
        *graph.graph.output,
    ):
        del part.metadata_props[:]  # Stack traces, with this machine's paths.
    data: bytes = graph.SerializeToString()
    return data
