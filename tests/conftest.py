import functools
import os
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from pictures import texture, write
from references.make_timm import seeded_tensor

from mammojax.cli import main
from mammojax.networks.backbones.weights import expected_shapes


@pytest.fixture(scope="session")
def real_data():
    if "MAMMOJAX_TEST_DATA" not in os.environ:
        pytest.skip("set MAMMOJAX_TEST_DATA to the folder of real data sets")
    return Path(os.environ["MAMMOJAX_TEST_DATA"])


@pytest.fixture
def cli(capsys):
    """Run the command line; gives its exit status and all that it printed."""

    def call(*words):
        status = main([str(word) for word in words])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return call


@pytest.fixture
def no_report(monkeypatch):
    """For tests of many runs, which would spend most of their time drawing."""
    monkeypatch.setattr("mammojax.commands.run.write_results", lambda *args: None)
    monkeypatch.setattr("mammojax.models.inspection.own_figures", lambda *args: [])
    monkeypatch.setattr("mammojax.evaluation.intervals.RESAMPLES", 20)


@pytest.fixture
def patients():
    """A synthetic table: 90 patients with one to four rows each."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(90), rng.integers(1, 5, 90))
    sick = (np.arange(90) % 3 == 0)[patient]
    values = rng.normal(size=(len(patient), 3)) + 2 * sick[:, None]
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:03d}" for number in patient],
            "size": (values[:, 0] * 400 + 1500).round(2),
            "texture": values[:, 1].round(4),
            "shape": values[:, 2].round(4),
            "diagnosis": np.where(sick, "malignant", "benign"),
        }
    )


@pytest.fixture
def save(tmp_path):
    """Write a frame or a text as a file, and give its path."""

    def write(content, name="table.csv", **options):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content, **options)
        elif name.endswith(".xls"):
            import xlwt  # Colab's environment, where some tests also run, lacks it.

            sheet = (book := xlwt.Workbook()).add_sheet("Data")
            for row, cells in enumerate([content.columns, *content.to_numpy(object)]):
                for column, cell in enumerate(cells):
                    sheet.write(row, column, cell)
            book.save(path)
        elif name.endswith((".xlsx", ".ods")):
            content.to_excel(path, **{"index": False} | options)
        else:
            content.to_csv(path, **{"index": False} | options)
        return path

    return write


@pytest.fixture(scope="session")
def mias(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mias")
    with tarfile.open(real_data / "mias/all-mias.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "all-mias"


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """Synthetic class folders: 24 patients with two images each; the malignant are brighter."""
    root = tmp_path_factory.mktemp("scans")
    for seed in range(48):
        sick = seed // 2 % 2
        name = f"{'malignant' if sick else 'benign'}/w{seed // 2}/{seed}.png"
        write(root / name, texture(seed) // 2 + np.uint8(100 * sick))
    return root


@pytest.fixture(scope="session")
def seeded_weights(tmp_path_factory):
    """Gives a file of made-up weights for a backbone, in timm's layout."""

    @functools.cache
    def write_file(name):
        tensors = {}
        for shapes in expected_shapes(name).values():
            for key, tensor in shapes.items():
                shape = (
                    [tensor.shape[axis] for axis in (3, 2, 0, 1)]
                    if tensor.ndim == 4
                    else tensor.shape
                )
                tensors[key] = seeded_tensor(key, shape)
        path = tmp_path_factory.mktemp("weights") / f"{name}.safetensors"
        safetensors.numpy.save_file(tensors, path)
        return path

    return write_file
