"""Finds the fastest way to use a GPU that agrees with the CPU on the bundled sample."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg
import torch

from screening.demo import diseased_retina, healthy_retina
from screening.errors import WorkerError
from screening.findings.anatomy import find_anatomy
from screening.findings.decision import decide
from screening.findings.features import image_features
from screening.findings.stages import Prepared
from screening.gpu.decoding import has_jpeg_hardware, is_out_of_memory
from screening.gpu.screener import GpuScreener
from screening.network.model import Model
from screening.network.precision import fast_dtype
from screening.network.prediction import Prediction, sigmoid

SAMPLE_SIDE = 2400
"""Large enough to take the way of a 12-megapixel file."""
MOST_LEVELS = 1.5
"""The mean difference between two frames. Two right decoders differ by a fifth of a level."""
MOST_MAP_SHARE = 0.15
"""The difference between two maps, as a share of their sum. A right decoder gives about 0.03."""
BLANK_MAP_CELLS = 200
"""Added to that sum, so that two nearly blank maps agree."""
MOST_PROBABILITY = 0.05
MOST_REFERRAL = 0.02

Outcome = tuple[Prepared, Prediction | None]


def checked_screener(
    model: Model, device: str, threads: int
) -> tuple[GpuScreener | None, str | None]:
    """None if no way agrees. The words say what was passed over, if anything was."""
    probe = model.with_window(stride=model.window)  # Every window would take the CPU a minute.
    files = _sample_files()
    expected = GpuScreener(probe, "cpu", torch.float32, False, threads).predict(files)
    fast, remark = fast_dtype(torch.device(device)), None
    ways = [(fast, has_jpeg_hardware(device)), (fast, False), (torch.float32, False)]
    for dtype, nvjpeg in dict.fromkeys(ways):
        try:
            screener = GpuScreener(probe, device, dtype, nvjpeg, threads)
            problem = disagreement(expected, screener.predict(files), probe)
        except Exception as error:
            if isinstance(error, WorkerError) or is_out_of_memory(error):
                return None, "The GPU had no memory free."
            problem = f"{type(error).__name__}: {error}".partition("\n")[0]
        if problem is None:
            whole = (
                screener if probe is model else GpuScreener(model, device, dtype, nvjpeg, threads)
            )
            return whole, remark
        way = "with nvJPEG" if nvjpeg else f"in {str(dtype).removeprefix('torch.')}"
        remark = f"The GPU {way} failed its check against the CPU ({problem})."
    return None, remark


def disagreement(expected: Sequence[Outcome], found: Sequence[Outcome], model: Model) -> str | None:
    """Each test is written so that a value that is not a number fails it."""
    for (ours, our_maps), (theirs, their_maps) in zip(expected, found, strict=True):
        assert ours.frame is not None and our_maps is not None
        if theirs.frame is None or their_maps is None:
            return "it saw no retina"
        one, other = ours.frame.pixels, theirs.frame.pixels
        if one.shape != other.shape or not cv2.absdiff(one, other).mean() <= MOST_LEVELS:
            return "its pixels differ"
        for a, b in zip(sigmoid(our_maps.logits), sigmoid(their_maps.logits), strict=True):
            if not np.abs(a - b).sum() <= MOST_MAP_SHARE * (a.sum() + b.sum() + BLANK_MAP_CELLS):
                return "its maps differ"
        for name, logit in our_maps.outputs.items():
            if not abs(sigmoid(logit) - sigmoid(their_maps.outputs[name])) <= MOST_PROBABILITY:
                return f"its {name} differs"
        if decision := model.settings.decision:
            first, second = (
                decide(
                    decision,
                    image_features(maps, model.classes, ours.frame, find_anatomy(maps.landmarks)),
                ).referral_score
                for maps in (our_maps, their_maps)
            )
            if not abs(first - second) <= MOST_REFERRAL:
                return "its referral score differs"
    return None


def _sample_files() -> list[bytes]:
    """Two different ones, which a mix-up within a batch would swap."""
    size = (SAMPLE_SIDE, SAMPLE_SIDE)
    large = (cv2.resize(pixels, size) for pixels in (diseased_retina(), healthy_retina()[:, ::-1]))
    return [simplejpeg.encode_jpeg(pixels, 95, colorsubsampling="420") for pixels in large]
