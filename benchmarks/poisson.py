"""The Poisson recipe of colab/layers.ipynb beside tanh MLPs, in equal processor time.

python benchmarks/poisson.py [SEEDS]
"""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from mammojax import layers

NOTEBOOK = Path(__file__).parents[1] / "colab/layers.ipynb"
STEPS = 100


def recipe() -> dict[str, Any]:
    """The names that the notebook's cell defines."""
    cells = json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]
    (cell,) = (cell for cell in cells if "poisson" in cell["metadata"].get("tags", ()))
    names = {"jax": jax, "jnp": jnp, "np": np, "linen": linen, "layers": layers}
    exec("".join(cell["source"]), names)
    return names


def main(seeds: int = 3) -> None:
    names = recipe()
    solutions = {
        "sin(pi x) sin(pi y)": names["solution"],
        "sin(pi x y + x)": lambda point: jnp.sin(jnp.pi * point[0] * point[1] + point[0]),
    }
    deeper = [linen.Dense(16), jnp.tanh, linen.Dense(16), jnp.tanh, linen.Dense(1)]
    peers = names["mlp"], linen.Sequential(deeper)
    print("solution, seed, seconds, KAN, MLP 32, MLP 16-16")
    for label, solution in solutions.items():
        for seed in range(seeds):
            error, seconds = names["solve"](names["kan"], solution, steps=STEPS, seed=seed)
            others = [names["solve"](mlp, solution, seconds=seconds, seed=seed)[0] for mlp in peers]
            errors = (f"{own:.1e}" for own in (error, *others))
            print(label, seed, f"{seconds:.1f}", *errors, sep=", ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
