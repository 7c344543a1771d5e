"""The GPU's code, on a GPU if there is one. A CPU runs it with libjpeg in nvJPEG's place."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import torchvision.io
from PIL import Image

from screening.errors import WorkerError
from screening.findings.screener import Screener
from screening.gpu import screener as screener_module
from screening.gpu.decoding import has_jpeg_hardware, suits_device
from screening.gpu.screener import GpuScreener
from screening.gpu.self_check import checked_screener
from screening.job import screener as job_screener
from screening.job.tasks import Task
from screening.job.worker import Worker
from screening.network.model import load_model
from screening.network.precision import fast_dtype
from screening.network.predictor import Predictor
from screening.reasons import Reason, Unfit
from tests.archives import tiny_model
from tests.pictures import diseased, healthy, placed

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def jpeg(pixels, mode="RGB", orientation=1, **options):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", quality=92, exif=exif, **options)
    return file.getvalue()


@cache
def large(sick=True):
    return placed(diseased() if sick else healthy(), scale=1.7, left=301, right=200)[0]


@cache
def ordinary():
    return [jpeg(large()), jpeg(large(False), subsampling=0)]


@cache
def odd():
    whole = ordinary()[0]
    middle = len(whole) // 2
    return {
        "turned": jpeg(np.rot90(large()), orientation=6),
        "cmyk": jpeg(large(), "CMYK"),
        "grey": jpeg(large(), "L"),
        "rgb": jpeg(large(), keep_rgb=True),
        "progressive": jpeg(large(), progressive=True),
        "small": jpeg(diseased()),
        "cut short": whole[:middle],
        "damaged": whole[:middle] + b"\xff\xd3" * 50 + whole[middle + 100 :],
        "header only": whole[:100],
        "empty": b"",
    }


def on_device(model, dtype=torch.float32):
    return GpuScreener(model, DEVICE, dtype, nvjpeg=True, threads=2)


def flat(row):
    """Without the columns that `approx` cannot compare, or that rounding moves by a step."""
    return {k: v for k, v in row.items() if not isinstance(v, dict) and not k.endswith("_count")}


def test_it_agrees_with_the_cpu():
    model = load_model()
    assert all(map(suits_device, ordinary()))
    found = on_device(model, fast_dtype(torch.device(DEVICE))).screen_all(ordinary())
    expected = Screener(model).screen_all(ordinary())
    assert [each.summary["action"] for each in found] == ["refer", "clear"]
    for ours, theirs in zip(expected, found, strict=True):
        for name, value in flat(ours.summary).items():
            slack = 10 if name.startswith(("disc_", "fovea_")) else 0.05
            assert theirs.summary[name] == pytest.approx(value, abs=slack), name


def test_a_file_that_nvjpeg_would_read_differently_gets_the_cpus_result():
    assert [name for name, data in odd().items() if suits_device(data)] == []
    files = [*odd().values(), ordinary()[0]]
    found = on_device(tiny_model(), fast_dtype(torch.device(DEVICE))).screen_all(files)
    expected = Screener(tiny_model()).screen_all(files)
    keys = ("status", "reason", "width", "height", "sha256")
    assert [[each.summary[key] for key in keys] for each in found] == [
        [each.summary[key] for key in keys] for each in expected
    ]
    assert dict(zip(odd(), found, strict=False))["damaged"].summary["reason"] == "corrupt"


def test_a_file_that_the_decoder_refuses_changes_no_neighbor(monkeypatch):
    screener, decode = on_device(tiny_model()), torchvision.io.decode_jpeg
    alone = screener.predict(ordinary()[:1])[0][0].frame.pixels

    def picky(files, *options):
        if any(len(file) == len(ordinary()[1]) for file in files):
            raise RuntimeError("nvjpegDecode failed: 4")
        return decode(files, *options)

    monkeypatch.setattr(torchvision.io, "decode_jpeg", picky)
    (first, _), (second, _) = screener.predict(ordinary())
    screener.nvjpeg = False
    assert (first.frame.pixels == alone).all()
    assert (second.frame.pixels == screener.predict(ordinary())[1][0].frame.pixels).all()


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("Failed to decode batch: 5")]
)
def test_running_out_of_memory_shrinks_the_batch(monkeypatch, error):
    screener, files = on_device(tiny_model()), [*ordinary(), odd()["empty"], *ordinary()]
    expected = [each.summary for each in screener.screen_all(files)]
    predict, room, sizes = screener.predictor.predict, 1, []

    def cramped(frames):
        sizes.append(len(frames))
        if len(frames) > room:
            raise error
        return predict(frames)

    monkeypatch.setattr(screener.predictor, "predict", cramped)
    found = [flat(each.summary) for each in screener.screen_all(files)]
    assert found == [pytest.approx(flat(row), abs=1e-3) for row in expected]
    assert sizes == [4, 2, 1, 1, 0, 1, 1]

    room = 0
    monkeypatch.setattr(screener_module, "PATIENCE_SECONDS", (0, 0))
    with pytest.raises(WorkerError, match="no memory free"):
        screener.screen_all(files)


def test_the_default_model_passes_the_check_at_full_speed():
    screener, remark = checked_screener(load_model(), DEVICE, 2)
    assert (screener.nvjpeg, remark) == (has_jpeg_hardware(DEVICE), None)


@pytest.mark.skipif(not has_jpeg_hardware(DEVICE), reason="this GPU does not use nvJPEG")
@pytest.mark.parametrize(
    "spoil", [lambda all_: [p.flip(0) for p in all_], lambda all_: all_[::-1], lambda _: 1 / 0]
)
def test_a_decoder_that_disagrees_is_not_used(monkeypatch, spoil):
    decode = torchvision.io.decode_jpeg
    monkeypatch.setattr(torchvision.io, "decode_jpeg", lambda *given: spoil(decode(*given)))
    model = tiny_model().replace(
        preprocessing=replace(tiny_model().settings.preprocessing, size=512)
    )
    screener, remark = checked_screener(model, DEVICE, 1)
    assert not screener.nvjpeg and "with nvJPEG failed" in remark


@pytest.mark.parametrize("shift", [-3.0, np.nan])
def test_a_gpu_whose_maps_disagree_screens_nothing(monkeypatch, shift):
    predict, calls = Predictor.predict, []

    def faulty(self, frames):
        calls.append(self)
        found = predict(self, frames)
        return found if self is calls[0] else [replace(p, logits=p.logits + shift) for p in found]

    monkeypatch.setattr(Predictor, "predict", faulty)
    screener, remark = checked_screener(tiny_model(), DEVICE, 1)
    assert screener is None and "maps differ" in remark


def test_a_worker_takes_the_gpu_when_there_is_one(monkeypatch):
    from screening.gpu import self_check

    def on_any_device(model, device, threads):
        assert device == "cuda"
        return on_device(model), "a remark"

    monkeypatch.setattr(self_check, "checked_screener", on_any_device)
    monkeypatch.setattr(job_screener, "dedicate_process", lambda _: None)
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda _: None)
        workers = [job_screener.FileScreener(tiny_model(), 1, share) for share in (0.5, 0)]
    used = [screen(ordinary()[:1])[0].hardware for screen in workers]
    assert [(each.decoder, each.remark) for each in used] == [("nvjpeg", "a remark"), ("cpu", None)]


def test_a_file_that_breaks_the_gpus_path_is_screened_on_the_cpu(tmp_path):
    class Broken:
        on_gpu = True

        def __call__(self, files):
            return [Unfit(Reason.CRASHED) for _ in files]

        def close(self):
            pass

    (tmp_path / "a.jpg").write_bytes(odd()["small"])
    worker = Worker(tiny_model(), "run", gpu_share=1)
    worker._screen = Broken()
    task = Task(**dict.fromkeys(Task._fields) | {"path": f"{tmp_path}/a.jpg", "cause": "new"})
    (screened,) = worker.stream([[task]])
    assert (screened.rows["status"].to_pylist(), screened.hardware.device) == (["ok"], "cpu")
