"""Pretrained weights to start from. They are downloaded once, into the Hugging Face cache."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from screening.models.encoders import ENCODERS, TimmBackbone


def load_pretrained(backbone: nn.Module, name: str) -> None:
    kind = ENCODERS[name]
    file = hf_hub_download(f"timm/{kind.pretrained}", "model.safetensors")
    weights = (
        kind.backbone(file).state_dict() if isinstance(backbone, TimmBackbone) else load_file(file)
    )
    backbone.load_state_dict({key: weights[key] for key in backbone.state_dict()})
