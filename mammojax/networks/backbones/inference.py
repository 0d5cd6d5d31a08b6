"""Which network a file holds: sizes from its tensors, and the rest from its library's config.

Tensors do not show an activation, a stride or a padding. So a config must name an architecture
that is listed here, and may change only what the tensors show.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mammojax.networks.backbones import FAMILIES, Backbone
from mammojax.networks.backbones.base import HALVES, Shapes

Config = Mapping[str, Any]

_AS_VIT = {"mean": HALVES, "deviation": HALVES}
_VIT_SIZE = "(tiny|small|base|large|huge|giant)"
# timm's architectures: the family, and the fields that differ from its defaults.
_TIMM: dict[str, tuple[str, Config]] = {
    r"resnet\d+|wide_resnet\d+_\d": ("ResNet", {}),
    r"vgg\d+(_bn)?": ("VGG", {}),
    r"densenet\d+": ("DenseNet", {}),
    r"inception_v3": ("InceptionV3", {}),
    r"efficientnet_(b\d|l2)": ("EfficientNet", {}),
    r"tf_efficientnet_(b\d|l2)": ("EfficientNet", {"same_padding": True, "epsilon": 1e-3}),
    r"convnext(v2)?_(atto|femto|pico|nano|tiny|small|base|x?large|huge)": ("ConvNeXt", {}),
    rf"vit_{_VIT_SIZE}_patch\d+_\d+": ("VisionTransformer", {"antialias": True, **_AS_VIT}),
    rf"deit_{_VIT_SIZE}_patch\d+_\d+": ("VisionTransformer", {"antialias": True}),
    rf"vit_{_VIT_SIZE}_patch14(_reg4)?_dinov2": ("VisionTransformer", {"antialias": True}),
}
# Arguments of timm's models that the tensors show, or that only the head or training uses.
_TIMM_ARGUMENTS = re.compile(
    r"layers|channels|depths?|dims|embed_dim|mlp_ratio|num_heads|(img|patch)_size|reg_tokens"
    r"|base_width|growth_rate|block_config|num_classes|global_pool|\w*drop\w*_rate"
)
# The same for the model types of Transformers.
_TRANSFORMERS: dict[str, tuple[str, Config]] = {
    "resnet": ("ResNet", {}),
    "convnext": ("ConvNeXt", {"head_epsilon": 1e-12}),
    "convnextv2": ("ConvNeXt", {"head_epsilon": 1e-12}),
    "vit": ("VisionTransformer", {"epsilon": 1e-12, **_AS_VIT}),
    "dinov2": ("VisionTransformer", {}),
    "dinov2_with_registers": ("VisionTransformer", {"antialias": True}),
}
# Attention heads of the published transformers, by their width.
_HEADS = {192: 3, 384: 6, 768: 12, 1024: 16, 1280: 16, 1408: 16, 1536: 24}


class Unsupported(ValueError):
    """Says what about an architecture we do not implement."""


class Design(NamedTuple):
    """A family, and the fields that its tensors do not show."""

    family: str
    fields: Config


def timm_design(architecture: str) -> Design | None:
    found = (own for pattern, own in _TIMM.items() if re.fullmatch(pattern, architecture))
    return next((Design(*own) for own in found), None)


def design_of(config: Config) -> Design:
    """From the config.json of timm, or that of Transformers with its preprocessor's."""
    return _from_timm(config) if "architecture" in config else _from_transformers(config)


def _from_timm(config: Config) -> Design:
    if not (design := timm_design(config["architecture"])):
        raise Unsupported(f"its architecture is {config['architecture']}")
    arguments, data = config.get("model_args", {}), config.get("pretrained_cfg", config)
    for name, value in arguments.items():
        if not _TIMM_ARGUMENTS.fullmatch(name):
            raise Unsupported(f"it sets {name} to {value}")
    fields = _given(
        heads=arguments.get("num_heads"),
        mean=_channels(data.get("mean")),
        deviation=_channels(data.get("std")),
    )
    if design.family == "VisionTransformer" and "embed_dim" in arguments and "heads" not in fields:
        raise Unsupported("it sets embed_dim, but not num_heads")
    return Design(design.family, {**design.fields, **fields})


def _from_transformers(config: Config) -> Design:
    if config["model_type"] not in _TRANSFORMERS:
        raise Unsupported(f"its model type is {config['model_type']}")
    family, defaults = _TRANSFORMERS[config["model_type"]]
    implemented = {
        "hidden_act": "relu" if family == "ResNet" else "gelu",
        "downsample_in_first_stage": False,
        "downsample_in_bottleneck": False,
        "auto_map": None,  # Code of its own.
    }
    for name, value in implemented.items():
        if config.get(name, value) != value:
            raise Unsupported(f"it sets {name} to {config[name]}")
    epsilon = "head_epsilon" if family == "ConvNeXt" else "epsilon"
    fields = {**defaults} | _given(
        heads=config.get("num_attention_heads"),
        mean=_channels(config.get("image_mean")),
        deviation=_channels(config.get("image_std")),
        **{epsilon: config.get("layer_norm_eps")},
    )
    if not config.get("do_normalize", True):
        fields |= {"mean": _channels(0), "deviation": _channels(1)}
    # The preprocessor starts from pixels in [0, 255].
    scale = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    for name in {"mean", "deviation"} & fields.keys():
        fields[name] = tuple(value / scale for value in fields[name])
    return Design(family, fields)


def infer_network(shapes: Shapes, design: Design | None) -> Backbone:
    """Without a `design`, the tensors are taken for their family's original one."""
    families = (name for name, kind in FAMILIES.items() if kind.telltale in shapes)
    if (family := next(families, None)) is None:
        raise Unsupported("its tensors are of no family that we know")
    if design and design.family != family:
        raise Unsupported(f"it is said to be a {design.family}, but holds a {family}")
    sizes = FAMILIES[family].sizes(shapes)
    fields = dict(design.fields) if design else {}
    if family == "VisionTransformer":
        if not design:
            kind = "dinov2" if sizes["layer_scale"] else "vit"
            fields = {**_TRANSFORMERS[kind + "_with_registers" * bool(sizes["registers"])][1]}
        if "heads" not in fields and sizes["width"] not in _HEADS:
            raise Unsupported("no config.json gives its number of attention heads")
        fields.setdefault("heads", _HEADS.get(sizes["width"]))
    return FAMILIES[family](**sizes, **fields)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _channels(values: Any) -> tuple[float, ...] | None:
    return None if values is None else tuple(np.broadcast_to(values, 3).astype(float).tolist())
