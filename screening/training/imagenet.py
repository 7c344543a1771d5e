"""ImageNet weights to start from. They are downloaded once, into the Hugging Face cache."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from screening.network.convnext import ConvNeXt

REPOSITORY = "timm/convnext_atto.d2_in1k"


def start_from_imagenet(encoder: ConvNeXt) -> None:
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    encoder.load_state_dict({k: v for k, v in weights.items() if not k.startswith("head.")})
