import os
import shutil
from pathlib import Path

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from backbone_files import FAMILIES, backbone_folder
from references.make_timm import images

from mammojax.errors import InputError
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import load_backbone, weights_identity
from mammojax.training.compilation import jit_with_effort

# MAMMOJAX_TEST_HUB=all adds the others, of 1 GB.
SMALL = ("facebook/dinov2-with-registers-small", "timm/efficientnet_b2.ra_in1k")


def assert_matches(pretrained, expected):
    def outputs(network, x):
        maps = network(x)
        return {"maps": maps, "pooled": network.pool(maps)}

    apply = jit_with_effort(0)(lambda *own: pretrained.network.apply(*own, method=outputs))
    for kind, found in apply(pretrained.weights, images()).items():
        shape, places, values = (expected[kind][key] for key in ("shape", "places", "values"))
        assert list(found.shape) == shape
        error = np.abs(np.ravel(found)[places] - values).max() / max(values)
        print(f"{kind}: {error:.1e}")
        assert error <= 1e-4


@pytest.mark.parametrize("name", FAMILIES["seeded"])
def test_other_depths_and_widths_match_their_library(name, tmp_path):
    pretrained = load_backbone(backbone_folder(name, tmp_path / "folder"))
    assert_matches(pretrained, FAMILIES["seeded"][name])
    pretrained.save(tmp_path / "copy.safetensors")
    copy = load_backbone("gone/from-the-hub", tmp_path / "copy.safetensors")
    assert copy.network == pretrained.network
    assert copy.digest() == pretrained.digest()


@pytest.mark.parametrize("name", FAMILIES["published"])
def test_published_weights_match_their_library(name):
    wanted = os.environ.get("MAMMOJAX_TEST_HUB")
    if not (wanted == "all" or (wanted and name in SMALL)):
        pytest.skip("set MAMMOJAX_TEST_HUB=all to download these weights")
    assert_matches(load_backbone(name), FAMILIES["published"][name])


@pytest.mark.parametrize("name", BACKBONES)
def test_a_short_names_architecture_follows_from_its_tensors(name, seeded_weights):
    assert load_backbone(str(seeded_weights(name))).network == BACKBONES[name].network


def test_a_file_alone_is_its_familys_standard_unless_it_is_named(tmp_path, caplog):
    folder = backbone_folder("timm-tf_efficientnet_b3", tmp_path / "whole")
    file = shutil.copy(f"{folder}/model.safetensors", tmp_path / "b3.safetensors")
    assert load_backbone("tf_efficientnet_b3", file).digest() == load_backbone(folder).digest()
    assert load_backbone(f"{folder}/model.safetensors").network.same_padding
    assert not caplog.text
    assert not load_backbone(str(file)).network.same_padding
    assert "taken for a standard EfficientNet" in caplog.text


@pytest.mark.parametrize("name", FAMILIES["unsupported"])
def test_other_architectures_are_refused(name, tmp_path):
    with pytest.raises(InputError, match=f"implements: its architecture is {name}"):
        load_backbone(backbone_folder(name, tmp_path / "whole"))
    bare = backbone_folder(name, tmp_path / "bare", configs=False)
    with pytest.raises(InputError, match="No backbone is named"):
        load_backbone(name, bare)
    if name != "resnetblur18":  # Its blur has no tensors.
        with pytest.raises(InputError, match="not a backbone that mammojax implements"):
            load_backbone(bare)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("timm-resnet34", {"model_args": {"output_stride": 8}}, "sets output_stride to 8"),
        ("timm-resnet34", {"architecture": "vgg11"}, "said to be a VGG, but holds a ResNet"),
        ("transformers-resnet", {"downsample_in_bottleneck": True}, "downsample_in_bottleneck"),
        ("transformers-vit", {"hidden_act": "quick_gelu"}, "sets hidden_act to quick_gelu"),
        ("transformers-vit", {"model_type": "vit_mae"}, "its model type is vit_mae"),
        ("transformers-vit", {"num_attention_heads": 5}, "not a backbone that"),
        ("transformers-vit", {"configs": False}, "number of attention heads"),
    ],
)
def test_what_the_tensors_do_not_show_is_checked(name, changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_backbone(backbone_folder(name, tmp_path, **changes))


def test_a_deeper_network_is_not_cut_down_to_a_short_name(seeded_weights):
    with pytest.raises(InputError, match="not timm's resnet50; it also has layer3"):
        load_backbone("resnet50", seeded_weights("resnet101"))


def test_half_precision_files_load(tmp_path):
    full = load_backbone(folder := backbone_folder("timm-convnext_atto", tmp_path))
    file = tmp_path / "model.safetensors"
    tensors = safetensors.numpy.load_file(file)
    safetensors.numpy.save_file({k: t.astype(jnp.bfloat16) for k, t in tensors.items()}, file)
    for key, tensor in load_backbone(folder).weights["params"].items():
        np.testing.assert_allclose(tensor, full.weights["params"][key], rtol=2**-8)


def test_a_hub_name_fetches_its_config_first_and_is_known_by_its_commit(tmp_path, monkeypatch):
    asked = []

    def download(repository, file, revision):
        asked.append(file)
        return str(Path(backbone_folder(repository.split("/")[1], tmp_path / revision), file))

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError, match="lab/resnetblur18@abc: not a backbone"):
        load_backbone("lab/resnetblur18@abc")
    assert weights_identity("lab/transformers-vit@def", None) == "def"
    assert set(asked) == {"config.json"}
    assert load_backbone("lab/transformers-vit@def").network.mean == pytest.approx((0.3, 0.4, 0.6))
