"""Recover equations of the Feynman Lectures on Physics: `python benchmarks/feynman.py [TASK...]`.

Each equation gives 500 samples to learn from, and 500 more to test on. The clock is processor time
for fitting and for the formula. A formula is short if it has at most 1.5 times the equation's
operations.

- `listed`: the 25 `EQUATIONS`, by `KANRegressor(2, grid_sizes=5)` and `formula`. Recovered means
  short, reported as exact, and with a test error below 1e-9 of the spread.
- `others`: the same for `OTHERS`, which have other forms, names and ranges.
- `pykan`: the 25, by pykan with three sums and two multiplication nodes in a hidden layer: LBFGS
  with its sparsity penalty, `prune`, LBFGS, `auto_symbolic`, LBFGS. It works in float32 and snaps
  nothing, so its constants are rounded to four decimals and an error of 1e-3 will do.

`TASK:NAME,NAME` runs only those equations.
"""

import contextlib
import importlib
import io
import re
import sys
import tempfile
import time

import numpy as np
import sympy
from common import print_header, print_row, print_setting

Ranges = dict[str, tuple[float, float]]

# The lecture's number: the equation, and the ranges that are not 1 to 5.
EQUATIONS: dict[str, tuple[str, Ranges]] = {
    "I.6.2": ("exp(-(theta/sigma)**2/2)/(sqrt(2*pi)*sigma)", {"theta": (1, 3), "sigma": (1, 3)}),
    "I.6.2b": ("exp(-((a - b)/s)**2/2)/(sqrt(2*pi)*s)", {"a": (1, 3), "b": (1, 3), "s": (1, 3)}),
    "I.8.14": ("sqrt((x2 - x1)**2 + (y2 - y1)**2)", {}),
    "I.10.7": ("m/sqrt(1 - v**2/c**2)", {"v": (1, 2), "c": (3, 10)}),
    "I.12.1": ("mu*n", {}),
    "I.12.2": ("q1*q2/(4*pi*epsilon*r**2)", {}),
    "I.13.4": ("m*(u**2 + v**2 + w**2)/2", {}),
    "I.15.3x": (
        "(x - u*t)/sqrt(1 - u**2/c**2)",
        {"x": (5, 10), "u": (1, 2), "c": (3, 20), "t": (1, 2)},
    ),
    "I.16.6": ("(u + v)/(1 + u*v/c**2)", {}),
    "I.18.4": ("(m1*r1 + m2*r2)/(m1 + m2)", {}),
    "I.18.12": ("r*f*sin(theta)", {"theta": (0, 5)}),
    "I.24.6": ("m*(omega**2 + omega0**2)*x**2/4", {}),
    "I.26.2": ("asin(n*sin(theta))", {"n": (0, 1)}),
    "I.27.6": ("1/(1/d1 + n/d2)", {}),
    "I.29.16": ("sqrt(x1**2 + x2**2 - 2*x1*x2*cos(theta1 - theta2))", {}),
    "I.30.3": ("i0*sin(n*theta/2)**2/sin(theta/2)**2", {}),
    "I.34.1": ("omega/(1 - v/c)", {"v": (1, 2), "c": (3, 10)}),
    "I.37.4": ("i1 + i2 + 2*sqrt(i1*i2)*cos(delta)", {}),
    "I.39.11": ("p*v/(gamma - 1)", {"gamma": (2, 5)}),
    "I.47.23": ("sqrt(gamma*p/rho)", {}),
    "I.50.26": ("x*(cos(w*t) + a*cos(w*t)**2)", dict.fromkeys("xwta", (1, 3))),
    "II.11.27": (
        "n*a*epsilon*f/(1 - n*a/3)",
        {"n": (0, 1), "a": (0, 1), "epsilon": (1, 2), "f": (1, 2)},
    ),
    "II.24.17": ("sqrt(omega**2/c**2 - pi**2/d**2)", {"omega": (4, 6), "c": (1, 2), "d": (2, 4)}),
    "III.4.32": ("1/(exp(h*omega/(2*pi*k*t)) - 1)", {}),
    "III.15.12": ("2*u*(1 - cos(k*d))", {}),
}

OTHERS: dict[str, tuple[str, Ranges]] = {
    "I.6.2a": ("exp(-z**2/2)/sqrt(2*pi)", {"z": (-3, 3)}),
    "I.15.3t": ("(t - u*x/c**2)/sqrt(1 - u**2/c**2)", {"u": (1, 2), "c": (3, 10)}),
    "I.30.5": ("asin(wave/(n*d))", {"wave": (1, 2), "d": (2, 5)}),
    "I.34.14": ("w*(1 + v/c)/sqrt(1 - v**2/c**2)", {"v": (1, 2), "c": (3, 10)}),
    "II.6.11": ("p*cos(angle)/(4*pi*e*r**2)", {"angle": (-3, 3)}),
    "II.6.15b": ("3*p*cos(angle)*sin(angle)/(4*pi*e*r**3)", {}),
    "II.11.28": ("1 + n*a/(1 - n*a/3)", {"n": (0, 1), "a": (0, 1)}),
    "III.4.33": ("h*w/(2*pi*(exp(h*w/(2*pi*k*T)) - 1))", {}),
    "III.8.54": ("sin(2*pi*E*t/h)**2", {"E": (1, 2), "t": (1, 2), "h": (1, 4)}),
    "III.10.19": ("mu*sqrt(Bx**2 + By**2 + Bz**2)", dict.fromkeys(["Bx", "By", "Bz"], (-4, 4))),
    "Arrhenius": ("A*exp(-E/(8.314*T))", {"A": (1e6, 1e7), "E": (2e4, 5e4), "T": (300, 600)}),
    "Michaelis-Menten": ("top*S/(K + S)", {"S": (1e-6, 1e-4), "K": (1e-5, 5e-5)}),
    "Van der Waals": ("8.314*T/(V - b) - a/V**2", {"T": (2, 4), "b": (0.1, 0.5), "V": (1, 3)}),
    "Rocket": ("v*log(full/empty) - 9.81*t", {"full": (50, 90), "empty": (5, 20), "v": (10, 40)}),
    "Damped wave": ("exp(-0.3*t)*sin(2.2*t + phase)", {"t": (0, 5), "phase": (-1, 1)}),
    "Logistic": ("top/(1 + exp(-rate*(t - half)))", {"rate": (0.5, 1.5)}),
}
PYKAN_FUNCTIONS = ["x", "x^2", "1/x", "1/x^2", "sqrt", "exp", "log", "sin", "arcsin", "gaussian"]


def samples(text: str, ranges: Ranges) -> tuple[sympy.Expr, list[str], np.ndarray, np.ndarray]:
    """The equation and its inputs' names; and inputs and values, to learn from and to test on."""
    names = sorted(set(re.findall(r"[a-zA-Z]\w*\b(?!\()", text)) - {"pi"})
    symbols = sympy.symbols(names)
    equation = sympy.sympify(text, dict(zip(names, symbols, strict=True)))
    rng = np.random.default_rng(1)
    columns = [rng.uniform(*ranges.get(name, (1, 5)), (2, 500)) for name in names]
    return equation, names, np.stack(columns, -1), sympy.lambdify(symbols, equation)(*columns)


def ours(X: np.ndarray, y: np.ndarray, names: list[str]) -> tuple[sympy.Expr, bool]:
    from mammojax.estimators import KANRegressor

    formula = KANRegressor(2, grid_sizes=5, random_state=0).fit(X, y).formula(X, y, names)
    return formula.expression, formula.exact


def pykan(X: np.ndarray, y: np.ndarray, names: list[str]) -> tuple[sympy.Expr, bool]:
    import torch
    from kan import KAN, ex_round

    torch.set_num_threads(1)
    inputs, labels = torch.tensor(X).float(), torch.tensor(y).float()[:, None]
    # pykan scores its test set at every step, so that is given two rows.
    data = {"train_input": inputs, "train_label": labels}
    data |= {"test_input": inputs[:2], "test_label": labels[:2]}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        try:
            model = KAN([len(names), [3, 2], 1], grid=5, k=3, seed=0)
            model.fit(data, opt="LBFGS", steps=40, lamb=0.001)
            model(inputs)  # pykan prunes and reads its curves on the last samples that it saw.
            model = model.prune()
            model.fit(data, opt="LBFGS", steps=20)
            model(inputs)
            model.auto_symbolic(lib=PYKAN_FUNCTIONS)
            model.fit(data, opt="LBFGS", steps=20, update_grid=False)
            return ex_round(model.symbolic_formula(var=sympy.symbols(names))[0][0], 4), True
        except (RuntimeError, ValueError, IndexError):
            return sympy.nan, False


def run(task: str, chosen: list[str]) -> None:
    find, tolerance = (pykan, 1e-3) if task == "pykan" else (ours, 1e-9)
    importlib.import_module("kan" if task == "pykan" else "mammojax.estimators.kan.regressor")
    known = OTHERS if task == "others" else EQUATIONS
    equations = [(name, known[name]) for name in chosen or known]
    print_header("Equation", "Seconds", "Test error", "Operations", "Recovered", "Formula")
    count, total = 0, 0.0
    for name, (text, ranges) in equations:
        equation, names, X, y = samples(text, ranges)
        start = time.process_time()
        found, is_exact = find(X[0], y[0], names)
        seconds = time.process_time() - start
        with np.errstate(all="ignore"):
            values = sympy.lambdify(names, found)(*X[1].T)
        error = np.sqrt(np.mean(np.square(values - y[1]))) / y[1].std()
        length, original = sympy.count_ops(found), sympy.count_ops(equation)
        is_recovered = bool(is_exact and error < tolerance and length <= 1.5 * original)
        cells = f"{seconds:.1f}", f"{error:.0e}", f"{length} for {original}", is_recovered
        print_row(name, *cells, f"`{str(found)[:80]}`")
        count, total = count + is_recovered, total + seconds
    print(f"\n{task}: {count} of {len(equations)} in {total:.0f} s.\n")


if __name__ == "__main__":
    print_setting("sympy", "pykan")
    for request in sys.argv[1:] or ["listed", "others", "pykan"]:
        task, _, names = request.partition(":")
        run(task, names.split(",") if names else [])
