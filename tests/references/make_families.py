"""Write families.json.gz: what timm and Transformers give for members of each family.

Seeded cases keep the files that their library saves, less the tensors' values, which follow from
their names. Run it with the Python of `make bench-install`.
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import timm
import torch
import transformers
from make_timm import images, sample, seeded_tensor

TIMM_VIT = {"depth": 2, "embed_dim": 48, "num_heads": 2}
TIMM = {
    "resnet34": {"layers": (2, 1, 3, 1), "channels": (16, 16, 24, 40)},
    "wide_resnet50_2": {"layers": (1, 2, 1, 1), "channels": (8, 16, 32, 64)},
    "vgg11_bn": {},
    "densenet161": {"growth_rate": 12, "block_config": (2, 3, 1, 2)},
    "efficientnet_b1": {},
    "tf_efficientnet_b3": {},
    "convnext_atto": {"depths": (1, 1, 2, 1), "dims": (8, 16, 24, 32)},
    "convnextv2_tiny": {"depths": (1, 2, 1, 1), "dims": (8, 16, 24, 32)},
    "vit_tiny_patch16_224": {"depth": 2},
    "deit_small_patch16_224": TIMM_VIT,
    "vit_small_patch14_reg4_dinov2": TIMM_VIT,
    "vit_giant_patch14_dinov2": TIMM_VIT,
}
VIT = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4, "image_size": 64}
CONVNEXT = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 2, 1, 1]}
TRANSFORMERS = {
    "resnet": {
        "layer_type": "basic",
        "embedding_size": 8,
        "hidden_sizes": [16, 16, 32],
        "depths": [1, 2, 1],
    },
    "convnext": CONVNEXT,
    "convnextv2": CONVNEXT,
    "vit": VIT | {"patch_size": 8, "intermediate_size": 80},
    "dinov2": VIT | {"patch_size": 16, "use_swiglu_ffn": True},
    "dinov2_with_registers": VIT | {"patch_size": 8, "num_register_tokens": 2},
}
PUBLISHED = [
    "facebook/dinov2-base",
    "facebook/dinov2-with-registers-small",
    "google/vit-base-patch16-224",
    "microsoft/resnet-50",
    "timm/convnext_tiny.fb_in22k",
    "timm/efficientnet_b2.ra_in1k",
    "timm/resnet18.a1_in1k",
]
# Some of their tensors are named and shaped like those of an architecture that we have.
UNSUPPORTED = ["resnetblur18", "seresnet18", "resnext50_32x4d", "resnet18d", "efficientnet_lite0"]


def described(maps, pooled):
    return {"maps": sample(maps.numpy()), "pooled": sample(pooled.numpy())}


def of_tokens(tokens, patch, leading):
    rows, columns = (side // patch for side in images().shape[1:3])
    both = torch.cat(torch.broadcast_tensors(tokens[:, leading:], tokens[:, :1]), dim=-1)
    return described(both.reshape(len(both), rows, columns, -1), both.mean(dim=1))


def from_timm(source, **arguments):
    model = timm.create_model(source, pretrained=True, **arguments).eval()
    x = (images() - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    x = torch.tensor(x).float().permute(0, 3, 1, 2)
    if "dynamic_img_size" in arguments:
        patch = model.patch_embed.patch_size[0]
        x = x[..., : x.shape[2] // patch * patch, : x.shape[3] // patch * patch]
        return of_tokens(model.forward_features(x), patch, model.num_prefix_tokens)
    maps = model.forward_features(x)
    is_vgg = isinstance(model, timm.models.VGG)  # Its head starts with two dense layers.
    pooled = maps.mean((2, 3)) if is_vgg else model.forward_head(maps, pre_logits=True)
    return described(maps.permute(0, 2, 3, 1), pooled)


def from_transformers(source):
    model = transformers.AutoModel.from_pretrained(source).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    x = processor(list(images() * 255), do_resize=False, do_center_crop=False, return_tensors="pt")
    config = model.config
    output = model(**x, **{"interpolate_pos_encoding": True} if config.model_type == "vit" else {})
    if (last := output.last_hidden_state).ndim == 3:
        return of_tokens(last, config.patch_size, 1 + getattr(config, "num_register_tokens", 0))
    return described(last.permute(0, 2, 3, 1), output.pooler_output.flatten(1))


def seeded(folder):
    """Replace a saved model's tensors by seeded ones, and describe its files."""
    path = Path(folder, "model.safetensors")
    shapes = {key: own.shape for key, own in safetensors.numpy.load_file(path).items()}
    tensors = {key: np.asarray(seeded_tensor(key, shape)) for key, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, path, {"format": "pt"})
    configs = {own.name: json.loads(own.read_text()) for own in Path(folder).glob("*.json")}
    # VGG's dense layers are large, and no part of a backbone.
    return {"configs": configs, "shapes": {k: s for k, s in shapes.items() if np.prod(s) < 1e7}}


def timm_case(name, arguments):
    with tempfile.TemporaryDirectory() as folder:
        model = timm.create_model(name, num_classes=3, **arguments or {})
        timm.models.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
        files = seeded(folder)
        if arguments is None:
            return files
        options = {"dynamic_img_size": True} if "patch" in name else {}
        return files | from_timm(f"local-dir:{folder}", **options)


def transformers_case(kind, arguments):
    with tempfile.TemporaryDirectory() as folder:
        config = transformers.AutoConfig.for_model(kind, **arguments)
        transformers.AutoModelForImageClassification.from_config(config).save_pretrained(folder)
        processor = transformers.ViTImageProcessor(image_mean=[0.3, 0.4, 0.6], image_std=[0.2] * 3)
        processor.save_pretrained(folder)
        return seeded(folder) | from_transformers(folder)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    references = {
        "versions": {own.__name__: own.__version__ for own in (timm, transformers, torch)},
        "seeded": {f"timm-{name}": timm_case(name, own) for name, own in TIMM.items()}
        | {f"transformers-{k}": transformers_case(k, own) for k, own in TRANSFORMERS.items()},
        "unsupported": {name: timm_case(name, None) for name in UNSUPPORTED},
        "published": {
            name: from_timm(f"hf-hub:{name}") if "timm/" in name else from_transformers(name)
            for name in PUBLISHED
        },
    }
    content = gzip.compress(json.dumps(references).encode(), mtime=0)
    Path(__file__).with_name("families.json.gz").write_bytes(content)
