import numpy as np
import pytest
import torch

from screening import UsageError, screen_image
from screening.inference.backends.cpu import CpuBackend
from screening.inference.pipeline import Pipeline
from screening.models.architectures import build_network
from screening.models.model import load_model
from screening.models.prediction import MAP_STRIDE, NO_LESION
from screening.reading.photograph import photograph_from_array
from screening.retina.frame import Frame, frame_retina
from tests.pictures import diseased


@pytest.mark.parametrize(("window", "stride"), [(128, 32), (96, 48)])
@torch.no_grad()
def test_each_map_cell_is_the_networks_output_on_that_window(window, stride):
    model = load_model("paper").with_window(window, stride)
    whole = frame_retina(photograph_from_array(diseased()), model.settings.preprocessing)
    assert whole.mask.shape == (2048, 2048)
    part = np.s_[900:1156, 1000:1320]
    frame = Frame(whole.pixels[part].copy(), whole.mask[part].copy(), whole.geometry, None)
    found = Pipeline(model, CpuBackend(model, torch.float32)).look(frame)

    classifier = build_network(model.settings.networks[0], model.weights()[0]).eval().classifier
    levels = torch.tensor(frame.pixels).permute(2, 0, 1)[None].float() - frame.pixels.min()
    levels /= levels.max()
    expected, cells = [], []
    for top in range(0, 256 - window + 1, stride):
        for left in range(0, 320 - window + 1, stride):
            patch = levels[..., top : top + window, left : left + window]
            patch = torch.nn.functional.interpolate(patch, (128, 128), mode="bilinear")
            expected.append(classifier(patch).softmax(dim=1)[0, 1:])
            y, x = ((start + window // 2) // MAP_STRIDE for start in (top, left))
            cells.append(torch.tensor(found.logits[:, y, x]).sigmoid())
    assert torch.stack(expected).std(dim=0).max() > 0.1, "the windows differ"
    torch.testing.assert_close(cells, expected, atol=2e-3, rtol=0)


def test_it_fills_the_same_tables_with_its_own_classes():
    findings = screen_image(diseased(), load_model("paper").with_window(stride=128))
    row = findings.summary
    assert list(findings.logits) == ["microaneurysm", "hemorrhage", "exudate", "high_risk"]
    assert (row["status"], row["action"], row["referable"]) == ("ok", "unjudged", None)
    assert row["exudate_count"] > 0 and findings.logits["exudate"][0, 0] == NO_LESION
    assert findings.probability_map("exudate").shape == diseased().shape[:2]


def test_another_window_is_another_model():
    paper = load_model("paper")
    assert paper.with_window(128, 32).label == paper.label != paper.with_window(64).label


@pytest.mark.parametrize(
    ("name", "window", "stride"),
    [("default", 128, None), ("paper", 16, None), ("paper", None, 0), ("paper", 4096, 32)],
)
def test_a_window_that_cannot_work_is_refused(name, window, stride):
    with pytest.raises(UsageError, match="window"):
        load_model(name).with_window(window, stride)
