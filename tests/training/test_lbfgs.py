import pickle
import subprocess
import sys

import jax.numpy as jnp
import pytest

from mammojax.training.lbfgs import lbfgs


def valley(p):
    return 1 + 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2


def test_it_says_whether_it_converged_or_ran_out_of_steps():
    start = jnp.array([-1.2, 1.0])
    best, early = lbfgs(valley, start), lbfgs(valley, start, steps=3)
    assert (best.reason, early.reason) == ("converged", "step limit")
    assert lbfgs(valley, jnp.ones(2)).reason == "converged"
    _, loss, steps = early
    assert steps == 3 and loss > best.loss == pytest.approx(1)
    assert "reason='step limit'" in repr(pickle.loads(pickle.dumps(early)))


def test_a_kink_fails_the_line_search():
    best = lbfgs(lambda p: 1 + jnp.abs(p - 0.3).sum(), jnp.array([2.0, -1.0]))
    assert best.reason == "line search failed" and best.loss == pytest.approx(1, abs=0.01)


def test_a_gradient_that_is_not_finite_ends_the_search_at_its_lowest_point():
    best = lbfgs(lambda p: jnp.sqrt(jnp.sum(p**2)) + p.sum(), jnp.zeros(2))
    assert (best.reason, best.loss) == ("not finite", 0)


def test_it_imports_with_jax_flax_and_optax_alone():
    code = "import sys, mammojax.training.lbfgs, mammojax.layers.nnx; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"joblib", "pandas", "platformdirs", "sklearn", "sympy", "cv2"} & set(loaded)
