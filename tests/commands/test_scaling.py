"""Eight virtual CPU devices, and two processes on 127.0.0.1, against one device."""

import json
import socket

import numpy as np
import pytest
from pictures import texture, write
from processes import await_checkpoint, finish, predictions, start, write_config

from mammojax.cli import main

# No batch size here divides among the devices, and neither does a last batch.
MODELS = {
    "cnn": {
        "estimator": "CNNClassifier",
        "image_size": 16,
        "filters": (4,),
        "dense": 8,
        "batch_norm": True,
        "batch_size": 13,
        "epochs": 4,
        "learning_rate": 0.01,
        "validation_fraction": 0.3,
    },
    "kan": {"estimator": "KANClassifier", "image_size": 16, "image_components": 4},
    "frozen": {"estimator": "LogisticRegression", "image_size": 32, "image_features": "resnet18"},
}
MODELS["frozen"] |= {"scale": True, "C": 0.01}
MODELS["kan"] |= {"hidden": (), "batch_size": 27, "epochs": 3}


@pytest.fixture(scope="module")
def job(tmp_path_factory, seeded_weights):
    """The command's words, and the predictions on one device."""
    folder = tmp_path_factory.mktemp("job")
    for seed in range(91):
        name = f"images/{'malignant' if seed % 2 else 'benign'}/{seed}.png"
        write(folder / name, texture(seed) // 2 + np.uint8(20 * (seed % 2)))
    models = MODELS | {
        "frozen": MODELS["frozen"] | {"image_weights": str(seeded_weights("resnet18"))}
    }
    config = write_config(folder / "config.py", models, protocol="paper", sensitivity=None)
    words = config, f"--data={folder / 'images'}"
    assert main([*words, f"--workdir={folder / 'alone'}"]) == 0
    return words, predictions(folder / "alone")


def assert_matches(workdir, alone):
    found = predictions(workdir)
    assert found[["model", "id"]].equals(alone[["model", "id"]])
    assert (alone.groupby("model")["p_malignant"].std() > 0.01).all()
    np.testing.assert_allclose(found["p_malignant"], alone["p_malignant"], atol=2e-4)


def two_processes(words_of, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        hosts = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"
    return [
        start(
            *words_of(number),
            *hosts,
            f"--process={number}",
            **{name: str(value).format(number) for name, value in environment.items()},
        )
        for number in (0, 1)
    ]


def test_eight_devices_match_one(job, tmp_path):
    words, alone = job
    workdir = f"--workdir={tmp_path / 'run'}"
    finish(start(*words, workdir, JAX_NUM_CPU_DEVICES=8, MAMMOJAX_CACHE=tmp_path / "cache"))
    assert json.loads((tmp_path / "run/config.json").read_text())["devices"] == 8
    assert_matches(tmp_path / "run", alone)


def test_each_device_computes_only_its_part_of_a_batch():
    script = """
import flax.linen as nn, jax, numpy as np
from mammojax.training import Settings, Task, train

class Watched(nn.Module):
    @nn.compact
    def __call__(self, x, mask, train):
        y = nn.Dense(5)(x)
        if train:
            report = lambda placed: print("part", placed.shard_shape(y.shape))
            jax.debug.inspect_array_sharding(y, callback=report)
        return y

task = Task(Watched(), lambda outputs, targets: (outputs[:, 0] - targets) ** 2)
train(task, Settings(1, 21, 0.1), np.ones((42, 3), "f4"), np.ones(42, "f4"), np.ones(42))
"""
    (printed,) = finish(start(program=("-c", script), JAX_NUM_CPU_DEVICES=8))
    assert "part (3, 5)" in printed


def test_two_processes_match_one_even_after_a_kill_and_only_the_first_reports(job, tmp_path):
    words, alone = job
    words = *words, f"--workdir={tmp_path / 'run'}", "--checkpoint-seconds=0"
    environment = {"JAX_NUM_CPU_DEVICES": 2, "MAMMOJAX_CACHE": tmp_path / "cache{}"}
    killed = two_processes(lambda _: words, **environment)
    try:
        await_checkpoint(killed[0], tmp_path / "run")
    finally:
        for process in killed:
            process.kill()
            process.communicate()
    first, second = finish(*two_processes(lambda _: words, **environment))
    assert "Resuming from step" in second
    record = json.loads((tmp_path / "run/config.json").read_text())
    assert (record["devices"], record["processes"]) == (4, 2)
    assert_matches(tmp_path / "run", alone)
    assert "report.html" in first
    assert "report.html" not in second


def test_processes_that_do_not_share_the_workdir_both_say_so(tmp_path):
    processes = two_processes(lambda n: ("--config=kan", f"--workdir={tmp_path / str(n)}"))
    for printed in finish(*processes, status=1):
        assert "every host must see this one folder" in printed
        assert "Traceback" not in printed


def test_an_incomplete_address_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["--config=kan", "--processes=2"])
    assert "--coordinator=HOST:PORT" in capsys.readouterr().err
