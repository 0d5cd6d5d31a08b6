"""Runs each notebook in a kernel, on the CPU, with small settings."""

from pathlib import Path

import jax
import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "colab"


def tagged(notebook, tag):
    return next(cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))


def execute(name, folder, last_cell, **parameters):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
    for key, value in parameters.items():
        assert f"{key} = " in tagged(notebook, "parameters").source
        tagged(notebook, "parameters").source += f"\n{key} = {str(value)!r}"
    notebook.cells.append(nbformat.v4.new_code_cell(f"print({last_cell})"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return notebook.cells[-1].outputs[0].text.split()


def test_reproduce_a_paper(scans, tmp_path):
    changes = "folds=2 models.*.epochs=1 models.*.image_size=16"
    shown = "paper.metrics['protocol'], *grouped.metrics['models']"
    printed = execute(
        "reproduce_a_paper", tmp_path, shown, DATA=scans, MODELS="knn, cnn", CHANGES=changes
    )
    assert printed == ["paper", "knn", "cnn"]


def test_your_own_images(scans, seeded_weights, tmp_path):
    changes = f"folds=2 *.image_size=32 *.tile_size=28 *.weights={seeded_weights('dinov2')}"
    new, shown = scans / "malignant/w1/2.png", "*predictions[['id', 'predicted']].iloc[0]"
    printed = execute("your_own_images", tmp_path, shown, DATA=scans, NEW=new, CHANGES=changes)
    assert printed == ["2.png", "malignant"]


def test_layers(tmp_path):
    poisson = "kan_error, solve(mlp, solution, steps=200)[0]"
    shown = f"{poisson}, coarse_error, fine_error, rbf_error, formula.expression"
    kan, mlp, coarse, fine, rbf, *formula = execute("layers", tmp_path, shown)
    assert float(kan) < min(float(mlp), 1e-5)
    assert float(fine) < float(coarse) < 0.1
    assert float(rbf) < 0.2
    assert " ".join(formula) == "exp(y**2 + sin(pi*x))"


def test_the_install_cell_holds_jax_at_its_version():
    cell = tagged(nbformat.read(FOLDER / "layers.ipynb", 4), "install")
    dry_run = "from importlib import util\nutil.find_spec = {}.get\nget_ipython().system = print\n"
    cell.source = dry_run + cell.source.replace('SOURCE = ""', 'SOURCE = "my wheel.whl"')
    NotebookClient(nbformat.v4.new_notebook(cells=[cell])).execute()
    assert f"pip install --quiet 'my wheel.whl' jax=={jax.__version__} " in cell.outputs[0].text


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_install_alike_and_keep_no_outputs(path):
    notebook, other = (nbformat.read(own, 4) for own in (path, FOLDER / "layers.ipynb"))
    nbformat.validate(notebook)
    assert tagged(notebook, "install").source == tagged(other, "install").source
    assert not any(cell.get("outputs") for cell in notebook.cells)
