import socket

import jax
import pytest
from processes import finish, start

from mammojax.training import hosts

TRAINING = """
import sys, jax, flax.linen as nn, numpy as np
from mammojax.training import Settings, Task, cache_compilations, hosts, train

class Line(nn.Module):
    @nn.compact
    def __call__(self, x, mask, train):
        return nn.Dense(1)(x)[:, 0]

hosts.join(sys.argv[1], 2, int(sys.argv[2]))
cache_compilations()
jax.config.update("jax_log_compiles", True)
x = np.linspace(0, 1, 16, dtype="f4")
task = Task(Line(), lambda outputs, targets: (outputs - targets) ** 2)
print("loss", train(task, Settings(10, 8, 0.1), x[:, None], x, np.ones(16)).history[-1]["loss"])
"""


def test_hosts_agree_when_the_first_loads_its_compiled_step(tmp_path):
    def both():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        options = {"program": ("-c", TRAINING), "MAMMOJAX_CACHE": tmp_path}
        return finish(*(start(address, number, **options) for number in "01"))

    cold, warm = both(), both()
    assert "cache hit for 'jit__steps'" in warm[0]
    assert len({printed.rpartition("loss ")[2].split()[0] for printed in (*cold, *warm)}) == 1


@pytest.mark.parametrize(
    ("tasks", "visible", "chosen", "expected"),
    [
        ("2", "0,1,2,3", "", [0, 1, 2, 3]),
        ("2", "GPU-a,GPU-b", "", [0, 1]),
        ("8", "0,1,2,3", "", None),
        ("8", "3", "", [0]),
        ("2", "0,1,2,3", "1,2", None),
        ("2", "", "", None),
    ],
)
def test_a_slurm_task_takes_the_gpus_that_are_its_own(
    tasks, visible, chosen, expected, monkeypatch
):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *words: calls.append(words))
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    monkeypatch.setenv("SLURM_NTASKS", tasks)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setenv("JAX_LOCAL_DEVICE_IDS", chosen)
    hosts.join("auto", None, None)
    assert calls == [(None, None, None, expected)]
