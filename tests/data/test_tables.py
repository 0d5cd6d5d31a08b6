import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

from mammojax.data import DataOptions, load_dataset
from mammojax.data.classes import require_positive
from mammojax.data.tables import sheet
from mammojax.errors import InputError

FEATURES = ["size", "texture", "shape"]


def read(path, **options):
    return load_dataset(path, DataOptions(**options))


def with_cell(frame, column, value, row=3):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


def grouped_digits(frame, thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    return frame.assign(**{n: [f"{v:,}".translate(marks) for v in frame[n]] for n in FEATURES})


def text(frame, **options):
    return frame.to_csv(index=False, **options)


SAVED_AS = {
    "plain": lambda f, save: save(f),
    "tabs": lambda f, save: save(f, "t.tsv", sep="\t"),
    "semicolons and decimal commas": lambda f, save: save(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f, save: save(f, decimal=","),
    "thousands": lambda f, save: save(grouped_digits(f, ",", ".")),
    "german thousands": lambda f, save: save(grouped_digits(f, ".", ","), sep=";"),
    "french thousands": lambda f, save: save(grouped_digits(f, "\u202f", ","), sep=";"),
    "byte order mark": lambda f, save: save(f, encoding="utf-8-sig", lineterminator="\r\n"),
    "utf-16": lambda f, save: save(f, "t.TXT", sep="\t", encoding="utf-16"),
    "windows title": lambda f, save: save("Données à l'étude\n" + text(f), encoding="cp1252"),
    "titles": lambda f, save: save("Study 7,,,,\nExported,2026-01-01,by,me,\n,,,,\n" + text(f)),
    "sep hint": lambda f, save: save("sep=;\n" + text(f, sep=";")),
    "remark below": lambda f, save: save(text(f) + "\nSource: our clinic\n"),
    "empty rows": lambda f, save: save(text(f).replace("\nP01", "\n\n,,,,\nP01")),
    "spaces": lambda f, save: save(text(f).replace(",", " , ")),
    "trailing commas": lambda f, save: save(text(f).replace("\n", ",\n")),
    "joined files": lambda f, save: save(text(f[:50]) + text(f[50:])),
    "upper case": lambda f, save: save(text(f).upper()),
    "mixed case": lambda f, save: save(text(f[:51]).title() + text(f[51:], header=False)),
    "full stop": lambda f, save: save(with_cell(f, "diagnosis", f.diagnosis[3] + ".")),
    "full width": lambda f, save: save(text(f).translate({49: 0xFF11, 103: 0xFF47})),
    "initials": lambda f, save: save(f.assign(diagnosis=f.diagnosis.str[0])),
    "pandas index": lambda f, save: save(f, index=True),
    "index of joined frames": lambda f, save: save(f.set_axis(f.index % 100), index=True),
    "row counter": lambda f, save: save(f.assign(n=f.index + 1)),
    "label twice": lambda f, save: save(f.assign(sick=(f.diagnosis == "malignant") * 1)),
    "label by its values": lambda f, save: save(f.rename(columns={"diagnosis": "Befund"})),
    "xlsx": lambda f, save: save(f, "t.xlsx"),
    "ods": lambda f, save: save(f, "t.ods"),
    "xls": lambda f, save: save(f, "t.xls"),
    "free text": lambda f, save: save(f.assign(comment="see page " + f.patient_id.str[::-1])),
    "dates": lambda f, save: save(
        f.assign(
            a=[f"Mar {n % 28 + 1}, 2020" for n in f.index],
            b=[f"{n % 2 + 1}. März 2020" for n in f.index],
            c="2020-03-04T10:11:12Z",
            Exam_Date=43000.5 + f.index % 50,
        )
    ),
    "id with thousands": lambda f, save: save(
        f.assign(
            patient_id=[f"{4 + n // 9}.{n:03d}" for n in pd.factorize(f.patient_id)[0]]
        ).rename(columns={"patient_id": "Akte"})
    ),
    "subtypes too": lambda f, save: save(
        f.assign(pathology=f.diagnosis.str[2] + np.resize([*"xyz"], len(f)))
    ),
    "meaningless id": lambda f, save: save(f.rename(columns={"patient_id": "Akte"})),
    "ids spelled two ways": lambda f, save: save(
        f.assign(
            patient_id=f.patient_id.where(f.index % 2 == 0, f.patient_id.str.replace("P0", "p-"))
        )
    ),
    "ids with sides": lambda f, save: save(
        f.assign(patient_id=f.patient_id + np.resize(["_L", "_R"], len(f)))
    ),
    "exams and sites": lambda f, save: save(
        f.rename(columns={"patient_id": "exam_id"}).assign(site_id=f.index % 4)
    ),
    "xlsx with margins": lambda f, save: save(f, "t.xlsx", startrow=3, startcol=2),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(way, patients, save):
    dataset = read(SAVED_AS[way](patients, save))
    np.testing.assert_array_equal(dataset.inputs.values, patients[FEATURES])
    assert dataset.labels.tolist() == patients.diagnosis.tolist()
    assert dataset.groups.tolist() == pd.factorize(patients.patient_id)[0].tolist()
    assert dataset.positive == "malignant"


REFUSED = {
    "two label columns": (lambda f: f.assign(target=f.index % 2), "data.label"),
    "no label column": (lambda f: f.drop(columns="diagnosis"), "data.label"),
    "numbered classes": (lambda f: f.assign(diagnosis=f.index % 2), "data.positive"),
    "one class": (lambda f: f.assign(diagnosis="benign"), "two classes"),
    "missing label": (
        lambda f: with_cell(f, "diagnosis", ""),
        "'diagnosis' has no value on line 5",
    ),
    "missing key": (
        lambda f: with_cell(f, "patient_id", "").rename(columns={"patient_id": "Akte"}),
        "'Akte' has no value on line 5",
    ),
    "missing patient": (lambda f: with_cell(f, "patient_id", "?"), "no value on line 5"),
    "stray word": (lambda f: with_cell(f, "size", "12 mm"), "line 5, column 'size': '12 mm'"),
    "infinity": (lambda f: with_cell(f, "size", "1e999"), "line 5, column 'size'"),
    "mixed decimal marks": (lambda f: with_cell(f, "size", "1,5"), "line 5.*comma"),
    "doubtful comma": (lambda f: f[["diagnosis"]].assign(size="1,234"), "decimals or thousands"),
    "one and two": (
        lambda f: f.drop(columns="diagnosis").assign(cancer=f.index % 2 + 1),
        "data.positive",
    ),
    "same name twice": (lambda f: f.assign(Size=1), "more than one column"),
    "cut short": (lambda f: text(f) + "P999,12.5", "has 2 cells"),
    "shifted": (lambda f: text(f) + "P999,12,5,1,1,benign", "has 6 cells"),
    "header alone": (lambda f: f[:0], "no rows"),
    "empty": (lambda f: "\n\n", "empty"),
    "binary": (lambda f: "\0\1\2" * 99, "not a text table"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_bad_tables_name_the_file_and_the_cause(fault, patients, save):
    change, message = REFUSED[fault]
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        require_positive(read(save(change(patients))))


def test_broken_ambiguous_and_huge_files_are_refused(patients, save, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a readable xlsx"):
        read(save("a,b", "t.xlsx"))
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        patients[:99].to_excel(book, sheet_name="Train")
        patients[99:].to_excel(book, sheet_name="Test")
    with pytest.raises(InputError, match="sheets"):
        read(tmp_path / "two.xlsx")
    monkeypatch.setattr(sheet, "MAX_TABLE_BYTES", 1000)
    with pytest.raises(InputError, match="at most"):
        read(save(patients))


def test_keys_settle_what_is_ambiguous(patients, save):
    frame = patients.rename(columns={"patient_id": "who"}).assign(
        target=patients.index % 2, x="a b"
    )
    dataset = read(
        save(frame), label="Target", positive="0", group="WHO", ignore=("x", "diagnosis")
    )
    assert (dataset.positive, dataset.group_count) == ("0", 90)
    assert list(dataset.inputs.schema) == FEATURES


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("瓜缓垮葵瓜缓", "utf-8"),
        ("bénin", "utf-8"),
        ("bénin", "cp1252"),
        ("良性", "utf-16"),
        ("доброкачественная", "cp1251"),
        ("lesão benigna", "cp1252"),
    ],
)
def test_class_names_keep_their_letters(name, encoding, patients, save):
    for rows in (4, 200):
        frame = patients[:rows].assign(diagnosis=np.resize([name, "malignant"], rows))
        assert name in read(save(frame, encoding=encoding)).classes


def test_names_group_the_rows_and_are_not_their_ids(patients, save):
    dataset = read(save(patients.rename(columns={"patient_id": "Name"})))
    assert (dataset.group_count, dataset.ids[:2].tolist()) == (90, ["1", "2"])


def test_a_column_named_for_the_disease_settles_the_positive_class(patients, save):
    frame = patients.assign(is_malignant=patients.pop("diagnosis") == "malignant")
    assert read(save(frame)).positive == "True"


@pytest.mark.parametrize(
    ("task", "classes"),
    [("abnormal", ["abnormal", "normal"]), ("malignant", ["malignant", "non-malignant"])],
)
def test_tasks_merge_classes(task, classes, patients, save):
    dataset = read(save(with_cell(patients, "diagnosis", "Normal")), task=task)
    assert (dataset.classes, dataset.positive) == (classes, task)


def test_missing_cells_and_categories(patients, save):
    frame = with_cell(with_cell(patients, "size", "N/A", 0), "shape", "", 1)
    frame["density"] = np.resize(["Fatty", "dense", "fatty", "?"], len(frame))
    values = read(save(frame)).inputs.values
    assert np.argwhere(np.isnan(values)).tolist() == [[0, 0], [1, 2]]
    assert values[:4, 3:].tolist() == [[0, 1], [1, 0], [0, 1], [0, 0]]


def test_grades_with_letters_are_categories(patients, save):
    frame = patients.assign(birads=np.resize([2, 3, 3, "4a", 5, ""], len(patients)))
    assert read(save(frame)).inputs.schema["birads"] == ["2", "3", "4a", "5"]


def test_copied_rows_share_a_group_but_coarse_lookalikes_do_not(patients, save):
    frame = patients.drop(columns="patient_id")
    assert read(save(pd.concat([frame, frame[:40]]))).group_count == len(frame)
    assert read(save(frame.assign(size=1).round())).group_count == len(frame)


def test_built_in_wdbc_names_its_classes():
    dataset, bunch = read("wdbc"), load_breast_cancer()
    np.testing.assert_array_equal(dataset.inputs.values, bunch.data)
    assert ((dataset.labels == "malignant") == (bunch.target == 0)).all()


@pytest.mark.parametrize("name", ["wdbc.data", "data.csv"])
def test_wdbc_files_equal_the_built_in_copy(name, real_data):
    dataset, built_in = read(real_data / "wisconsin" / name), read("wdbc")
    np.testing.assert_allclose(dataset.inputs.values, built_in.inputs.values)
    assert dataset.labels.tolist() == built_in.labels.tolist()


@pytest.mark.parametrize("ending", ["", ".0"])
def test_original_wisconsin_table(ending, real_data, save):
    content = (real_data / "wisconsin/breast-cancer-wisconsin.data").read_text()
    dataset = read(save(re.sub(r"\d+", rf"\g<0>{ending}", content)))
    assert dataset.summary()["classes"] == {"benign": 458, "malignant": 241}
    assert (dataset.group_count, len(set(dataset.ids))) == (645, 699)
    assert dataset.inputs.values.shape == (699, 9)
    assert np.isnan(dataset.inputs.values).sum() == 16
