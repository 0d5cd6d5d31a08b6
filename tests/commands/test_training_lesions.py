import numpy as np
import pytest
from pictures import texture, write

from mammojax.data import DataOptions, load_dataset
from mammojax.runs.outlining import training_lesions


@pytest.mark.parametrize(("task", "normal"), [("malignant", 0), ("abnormal", None)])
def test_normal_images_in_a_class_with_lesions_are_known_to_have_none(tmp_path, task, normal):
    for seed in range(12):
        kind = ("normal", "benign", "malignant")[seed % 3]
        write(tmp_path / kind / f"{seed}.png", image := texture(seed))
        if kind != "normal" and seed > 2:
            mask = np.zeros(image.shape, np.uint8)
            mask[8:40, 8:40] = 255
            write(tmp_path / kind / f"{seed}_mask.png", mask)
    dataset = load_dataset(tmp_path, DataOptions(task=task))
    lesions = zip(dataset.ids, training_lesions(dataset), strict=True)
    found = {name: own and own.mask(16).any() for name, own in lesions}
    assert {found[f"normal/{seed}.png"] for seed in (0, 3, 6, 9)} == {normal}
    assert (found["benign/1.png"], found["benign/4.png"]) == (None, True)
