"""The tensor names of timm and Transformers, as those of our networks."""

import math
import re

import numpy as np

Tensors = dict[str, np.ndarray]

# Task heads, and what only pretraining uses.
_UNUSED = re.compile(
    r"(fc|classifier|pre_logits|head\.fc|AuxLogits|pooler)\.|head\.(weight|bias)"
    r"|.*(mask_token|num_batches_tracked)"
)
_WRAPPER = re.compile(r"^(module\.)?((resnet|convnext(v2)?|vit|dinov2(_with_registers)?)\.)?")
# For each layout: a tensor that only it has, and replacements to make in turn.
_RENAMES: dict[str, dict] = {
    # Transformers' ResNet.
    "embedder.embedder.convolution.weight": {
        r"embedder\.embedder\.convolution": "conv1",
        r"embedder\.embedder\.normalization": "bn1",
        r"encoder\.stages\.(\d+)\.layers": lambda found: f"layer{int(found[1]) + 1}",
        r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
        r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
        r"shortcut\.convolution": "downsample.0",
        r"shortcut\.normalization": "downsample.1",
    },
    # Transformers' ConvNeXt.
    "encoder.stages.0.layers.0.dwconv.weight": {
        r"embeddings\.patch_embeddings": "stem.0",
        r"embeddings\.layernorm": "stem.1",
        r"^layernorm": "head.norm",
        r"encoder\.": "",
        "downsampling_layer": "downsample",
        "layers": "blocks",
        "dwconv": "conv_dw",
        "layernorm": "norm",
        "pwconv": "mlp.fc",
        "grn": "mlp.grn",
        "layer_scale_parameter": "gamma",
    },
    # Transformers' ViT.
    "encoder.layer.0.layernorm_before.weight": {
        "layernorm_before": "norm1",
        "layernorm_after": "norm2",
        r"intermediate\.dense": "mlp.fc1",
        r"(?<=\d\.)output\.dense": "mlp.fc2",
    },
    # Transformers' DINOv2 with SwiGLU.
    "encoder.layer.0.mlp.weights_in.weight": {"weights_in": "fc1", "weights_out": "fc2"},
    # timm's ViT and DINOv2.
    "blocks.0.attn.qkv.weight": {
        "cls_token": "embeddings.cls_token",
        "reg_token": "embeddings.register_tokens",
        "pos_embed": "embeddings.position_embeddings",
        r"patch_embed\.proj": "embeddings.patch_embeddings.projection",
        "blocks": "encoder.layer",
        r"attn\.proj": "attention.output.dense",
        r"attn\.": "attention.attention.",
        r"ls(\d)\.gamma": r"layer_scale\1.lambda1",
        r"^norm\.": "layernorm.",
    },
}


def in_our_layout(tensors: Tensors) -> Tensors:
    """A file's tensors under our names, without the head. Unknown names stay as they are."""
    tensors = {_WRAPPER.sub("", key): tensor for key, tensor in tensors.items()}
    renames = next((own for key, own in _RENAMES.items() if key in tensors), {})
    ours: Tensors = {}
    for key, tensor in tensors.items():
        if not _UNUSED.match(key):
            for pattern, replacement in renames.items():
                key = re.sub(pattern, replacement, key)
            ours |= _reshaped(key, tensor)
    return ours


def _reshaped(key: str, tensor: np.ndarray) -> Tensors:
    if ".attention.qkv." in key:
        parts = zip(("query", "key", "value"), np.array_split(tensor, 3), strict=True)
        return {key.replace("qkv", name): part for name, part in parts}
    if ".mlp." in key:  # A linear layer may be stored as a 1x1 convolution.
        return {key: tensor.squeeze()}
    if key == "embeddings.position_embeddings" and math.sqrt(tensor.shape[1]).is_integer():
        # timm may have added the class token's position to the token itself.
        return {key: np.pad(tensor, [(0, 0), (1, 0), (0, 0)])}
    return {key: tensor}
