"""What accelerators would run: computed on the CPU, and lowered for CUDA and TPU."""

import functools
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from processes import finish, start

from mammojax import platforms
from mammojax.estimators.lesions.recipes import recipe_for
from mammojax.imaging.clustering import BINS, Histogram, fuzzy_centres
from mammojax.layers import KANConv, KANLayer, RBFLayer
from mammojax.models.gradcam import _grad_cam
from mammojax.networks.autoencoder import Autoencoder
from mammojax.networks.backbones import FAMILIES
from mammojax.networks.cnn import CNN
from mammojax.networks.convolution import convolve
from mammojax.networks.cpu.conv_pool import conv_pool
from mammojax.networks.kan import KAN
from mammojax.networks.rbfnn import RBFNN
from mammojax.networks.transfer import Transfer
from mammojax.platforms import by_platform, portable
from mammojax.training import Augmentation, Task, trainer
from mammojax.training.batches import Batch
from mammojax.training.lbfgs import _minimise

RNG = np.random.default_rng(0)


class Perceptron(nn.Module):
    @nn.compact
    def __call__(self, x, mask, train):
        return nn.Dense(1)(nn.relu(nn.Dense(8)(x)))


SMALL_BACKBONES = {
    "ResNet": {"depths": (1, 1, 1, 1)},
    "VGG": {"depths": (1, 1), "widths": (32, 32)},
    "DenseNet": {"depths": (1, 1)},
    "InceptionV3": {},
    "EfficientNet": {"depths": (1,) * 7},
    "ConvNeXt": {"depths": (1, 1), "widths": (32, 64)},
    "VisionTransformer": {"depth": 1},
}
TABLE_NETWORKS = {
    "kan": KAN((64, 1)),
    "rbfnn": RBFNN(40, 1),
    "autoencoder": Autoencoder((30, 16, 4), 2),
    "a user's": Perceptron(),
}
IMAGE_NETWORKS = {
    "cnn": CNN(),
    "cnn with batch norm": CNN(batch_norm=True, pad_first=False),
    "cnn in bfloat16": CNN(dtype="bfloat16"),
} | {name: Transfer(kind(**SMALL_BACKBONES[name]), 1) for name, kind in FAMILIES.items()}


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, "float32")


def for_accelerators(function, *arguments):
    """The programs for CUDA and TPU, which hold no float64, host callback or CPU trick."""
    traced = jax.jit(function).trace(*arguments)
    programs = [traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu")]
    for program in programs:
        assert not re.findall(r"f64|callback|lapack|optimization_barrier", program)
    return programs


def rounded_products(program):
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    return [line for line in products if "HIGHEST" not in line]


def steps_of(network, inputs, augment=None):
    """The programs of the trainer's step, and those of its prediction."""
    task, seed = Task(network, lambda y, targets: (y[:, 0] - targets) ** 2, augment), np.uint32(0)
    state = jax.eval_shape(functools.partial(trainer.first_state, task), seed, inputs)
    batch, rates = Batch(inputs, *[floats(len(inputs))] * 2), trainer.Rates(*[floats()] * 3, seed)
    step = functools.partial(trainer.take_step, task, "cosine")
    predict = functools.partial(trainer._apply.__wrapped__, network)
    training = for_accelerators(step, state, batch, rates)
    return training + for_accelerators(predict, state.variables, inputs)


@pytest.mark.parametrize("name", TABLE_NETWORKS)
def test_table_networks_lower_in_full_float32(name):
    for program in steps_of(TABLE_NETWORKS[name], floats(512, 30)):
        assert "dot_general" in program and not rounded_products(program)


def test_a_precision_that_the_user_sets_is_kept():
    with jax.default_matmul_precision("bfloat16"):
        assert all(map(rounded_products, steps_of(Perceptron(), floats(8, 3))))


@pytest.mark.parametrize("name", IMAGE_NETWORKS)
def test_image_networks_lower_to_native_convolutions(name):
    programs = steps_of(IMAGE_NETWORKS[name], floats(4, 84, 84), Augmentation(10, True, 0.1, 0.1))
    assert all("stablehlo.convolution" in program for program in programs)
    assert not any("stablehlo.while" in program for program in programs[2:])


@pytest.mark.parametrize(
    "layer",
    [KANLayer(64), KANLayer(8, 40, adaptive=True), KANConv(16, kernel_size=(3,)), RBFLayer(40)],
    ids=["uniform", "adaptive", "conv", "rbf"],
)
def test_layers_lower_in_full_float32_and_without_loops(layer):
    x = floats(32, 64, 24)
    variables = jax.eval_shape(layer.init, jax.random.key(0), x)
    gradients = jax.value_and_grad(lambda *both: layer.apply(*both).sum(), (0, 1))
    for program in for_accelerators(gradients, variables, x):
        assert "stablehlo.while" not in program and not rounded_products(program)


@pytest.mark.parametrize("modality", ["mammogram", "ultrasound"])
def test_the_lesion_heads_lower_without_loops(modality):
    heads, codes = recipe_for(modality).network(2, 3), jax.ShapeDtypeStruct((4, 6, 5, 17), "int8")
    variables = jax.eval_shape(lambda x: heads.init(jax.random.key(0), x, None, False), codes)
    gradients = jax.grad(lambda own, x: heads.apply(own, x, None, True).classes.sum())
    assert not any("stablehlo.while" in p for p in for_accelerators(gradients, variables, codes))


def test_the_other_compiled_work_lowers():
    search = functools.partial(_minimise.__wrapped__, lambda w, x: jnp.sum((x @ w - 1) ** 2))
    programs = for_accelerators(search, floats(3), (floats(9, 3),), 10, 1e-4)
    assert not any(map(rounded_products, programs))
    for_accelerators(fuzzy_centres, Histogram(floats(2, BINS), floats(2, BINS)))
    image, network = floats(1, 32, 32), CNN()
    variables = jax.eval_shape(lambda x: network.init(jax.random.key(0), x, None, False), image)
    for_accelerators(functools.partial(_grad_cam, network), variables, image, floats(1))


def test_the_cpu_keeps_its_tuned_code_until_that_is_switched_off():
    def program():
        return jax.jit(conv_pool).lower(floats(4, 16, 16, 32), floats(3, 3, 32, 8)).as_text()

    assert "stablehlo.convolution" not in program()
    with portable():
        assert "stablehlo.convolution" in program() and not platforms.expects_cpu()
    assert "stablehlo.convolution" not in program()


def test_the_environment_switches_it_off_too():
    code = "from mammojax.platforms import *; print(by_platform(default=list, cpu=dict))"
    assert finish(start(program=("-c", code), MAMMOJAX_PORTABLE=1))[0].endswith("[]\n")


def test_only_the_cpu_gets_its_branch():
    choose = functools.partial(by_platform, default=jnp.tanh, cpu=jnp.sin)
    assert choose(0.5) == jax.jit(choose)(0.5) == jnp.sin(0.5)
    cuda, tpu = (set(re.findall("tanh|sine", p)) for p in for_accelerators(choose, 0.5))
    assert cuda == tpu == {"tanh"}


def test_the_portable_code_gives_the_tuned_codes_values_and_gradients():
    def normal(*shape):
        return 0.5 * RNG.standard_normal(shape, np.float32)

    image, rows = normal(2, 8, 8, 32), normal(256, 24)
    cases = [
        (convolve, image, normal(3, 3, 32, 4)),
        (convolve, image, normal(1, 1, 32, 4)),
        (convolve, image, normal(3, 3, 1, 32)),
        (functools.partial(convolve, stride=2, padded=False), image, normal(3, 3, 32, 4)),
        (functools.partial(conv_pool, moments=True), image, normal(3, 3, 32, 4)),
    ]
    for layer in KANLayer(16), KANLayer(2, 40, adaptive=True), RBFLayer(8):
        variables = jax.jit(layer.init)(jax.random.key(0), rows)
        apply = functools.partial(
            lambda f, v, p, x: f({**v, "params": p}, x), layer.apply, variables
        )
        cases.append((apply, variables["params"], rows))

    def results():
        def both(function, *arguments):
            values, pull_back = jax.vjp(function, *arguments)
            return values, pull_back(jax.tree.map(jnp.cos, values))

        quick = {"xla_backend_optimization_level": 0}
        return [jax.jit(both, static_argnums=0, compiler_options=quick)(*case) for case in cases]

    tuned = results()
    with portable():
        plain = results()
    for ours, theirs in zip(jax.tree.leaves(tuned), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4 * np.abs(theirs).max())


def test_a_cnn_exports_with_a_symbolic_batch():
    network, images = CNN(filters=(32, 32), dense=None), RNG.random((3, 8, 8), np.float32)
    variables = jax.jit(lambda x: network.init(jax.random.key(0), x, None, False))(images)
    apply = jax.jit(lambda x: network.apply(variables, x, None, False))
    exported = jax.export.export(apply, platforms=("cpu", "cuda", "tpu"))(
        floats(*jax.export.symbolic_shape("batch, 8, 8"))
    )
    np.testing.assert_allclose(exported.call(images), apply(images), atol=1e-4)
