import pytest
import torch

from screening.inference.backends.rewriting import for_inference
from screening.models.architectures import build_network
from screening.models.model import load_model
from screening.models.papers.sliding_window import BACKBONES, PatchClassifier
from screening.reading.photograph import photograph_from_array
from screening.retina.frame import frame_retina
from screening.training.examples.subject import PREPROCESSING, make_subject
from tests.pictures import diseased

MARGIN = 256
"""More than the network can see from any pixel."""


@pytest.fixture(scope="module")
def network():
    model = load_model()
    return build_network(model.settings.networks[0], model.weights()[0]).eval()


@pytest.fixture(scope="module")
def pixels():
    frame = frame_retina(photograph_from_array(diseased()), PREPROCESSING)
    return make_subject(frame).tensor(torch.device("cpu"))


@torch.no_grad()
def test_a_patch_with_margin_gives_its_region_of_the_whole_map(network, pixels):
    top, left, side = 288, 416, 192
    region = network(pixels)[..., top // 2 : (top + side) // 2, left // 2 : (left + side) // 2]

    def from_patch(margin):
        patch = pixels[
            ..., top - margin : top + side + margin, left - margin : left + side + margin
        ]
        inner = slice(margin // 2, (margin + side) // 2)
        return network(patch)[..., inner, inner]

    assert region.max() > 0, "the region holds lesions"
    torch.testing.assert_close(from_patch(MARGIN), region, atol=1e-3, rtol=0)
    assert (from_patch(0) - region).abs().max() > 0.1


@torch.no_grad()
def test_folding_the_norms_changes_nothing(network, pixels):
    patch = pixels[..., 256:512, 256:512]
    before = network(patch)
    network = for_inference(network, torch.device("cpu"), torch.float32)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    torch.testing.assert_close(network(patch), before, atol=1e-3, rtol=0)


@pytest.mark.parametrize("backbone", BACKBONES)
@torch.no_grad()
def test_rewriting_changes_no_backbone(backbone):
    torch.manual_seed(0)
    classifier, patches = PatchClassifier(4, backbone), torch.rand(2, 3, 128, 128)
    for layer in classifier.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    classifier(patches)  # Sets the norms, so that the signal neither fades nor bursts.
    before = classifier.eval()(patches)
    after = for_inference(classifier, torch.device("cpu"), torch.float32)(patches)
    assert (after - before).abs().max() < (before[0] - before[1]).abs().max() / 20
