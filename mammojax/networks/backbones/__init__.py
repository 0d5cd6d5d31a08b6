"""Pretrained backbones in Linen: the families, and the short names of some of their members."""

import dataclasses
import json
from typing import NamedTuple

from mammojax.networks.backbones.base import Backbone
from mammojax.networks.backbones.convnext import ConvNeXt
from mammojax.networks.backbones.densenet import DenseNet
from mammojax.networks.backbones.efficientnet import EfficientNet
from mammojax.networks.backbones.inception import InceptionV3
from mammojax.networks.backbones.resnet import ResNet
from mammojax.networks.backbones.vgg import VGG
from mammojax.networks.backbones.vit import VisionTransformer

# Saved models store these names.
FAMILIES: dict[str, type[Backbone]] = {
    "ResNet": ResNet,
    "VGG": VGG,
    "DenseNet": DenseNet,
    "InceptionV3": InceptionV3,
    "EfficientNet": EfficientNet,
    "ConvNeXt": ConvNeXt,
    "VisionTransformer": VisionTransformer,
}


class Named(NamedTuple):
    network: Backbone
    repository: str
    """On the Hugging Face hub."""


_BOTTLENECKS = ResNet(widths=(256, 512, 1024, 2048), bottlenecks=(64, 128, 256, 512))
BACKBONES = {
    "resnet18": Named(ResNet(), "timm/resnet18.a1_in1k"),
    "resnet50": Named(_BOTTLENECKS.clone(depths=(3, 4, 6, 3)), "timm/resnet50.a1_in1k"),
    "resnet101": Named(_BOTTLENECKS.clone(depths=(3, 4, 23, 3)), "timm/resnet101.a1_in1k"),
    "vgg16": Named(VGG(), "timm/vgg16.tv_in1k"),
    "vgg19": Named(VGG(depths=(2, 2, 4, 4, 4)), "timm/vgg19.tv_in1k"),
    "densenet121": Named(DenseNet(), "timm/densenet121.ra_in1k"),
    "inception_v3": Named(InceptionV3(), "timm/inception_v3.tv_in1k"),
    "efficientnet_b0": Named(EfficientNet(), "timm/efficientnet_b0.ra_in1k"),
    "dinov2": Named(VisionTransformer(), "facebook/dinov2-small"),
}


def to_json(network: Backbone) -> str:
    """The architecture, as a saved model stores it."""
    names = [own.name for own in dataclasses.fields(network) if own.name not in ("parent", "name")]
    family = next(name for name, kind in FAMILIES.items() if isinstance(network, kind))
    return json.dumps({"family": family} | {name: getattr(network, name) for name in names})


def from_json(architecture: str) -> Backbone:
    stored = json.loads(architecture)
    stored |= {name: tuple(own) for name, own in stored.items() if isinstance(own, list)}
    return FAMILIES[stored.pop("family")](**stored)
