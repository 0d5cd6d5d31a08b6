"""Kills, full disks, damaged files and runs that meet."""

import resource
import shutil
import signal
import time
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from processes import await_checkpoint, finish, predictions, start, write_config

from mammojax import training
from mammojax.estimators.bases.network import cross_entropy
from mammojax.networks.cnn import CNN
from mammojax.training import trainer

CNN_ENTRY = {"estimator": "CNNClassifier", "image_size": 16, "filters": (4,), "dense": 8}
CNN_ENTRY |= {"batch_norm": True, "batch_size": 2, "epochs": 6, "learning_rate": 0.01}
HOG_ENTRY = {"estimator": "LogisticRegression", "image_size": 32, "image_features": "hog"}

TASK = training.Task(CNN(1, (4,), 8, batch_norm=True), cross_entropy, training.Augmentation(20))
SETTINGS = training.Settings(6, 2, 0.01, patience=2)
IMAGES = np.random.default_rng(0).random((40, 8, 8), np.float32)
SAMPLES = IMAGES, np.arange(40, dtype=np.int32) % 2, np.ones(40)


class Killed(BaseException):
    pass


@pytest.fixture
def train(monkeypatch, tmp_path):
    """Trains until the device's call number `until`; gives the result and the steps taken."""
    steps, taken, limit = trainer._steps, [], [None]

    def counted(task, schedule, state, stack, count, rates):
        if len(taken) == limit[0]:
            raise Killed
        taken.append(count)
        return steps(task, schedule, state, stack, count, rates)

    def call(until=None, settings=SETTINGS, samples=SAMPLES, folder=tmp_path / "checkpoints"):
        taken.clear()
        limit[0] = until

        def validate(variables):
            return abs(np.asarray(variables["batch_stats"]["ConvBlock_0"]["mean"]).sum())

        with training.checkpoints(folder, seconds=0):
            return training.train(TASK, settings, *samples, validate), sum(taken)

    monkeypatch.setattr(trainer, "_steps", counted)
    return call


def assert_same(found, wanted):
    jax.tree.map(np.testing.assert_array_equal, found.variables, wanted.variables)
    assert found[1:] == wanted[1:]


@pytest.mark.parametrize("calls, steps", [(1, 16), (2, 20), (5, 56)])
def test_training_goes_on_exactly_from_its_last_step(train, tmp_path, calls, steps):
    unbroken, total = train(folder=tmp_path / "unbroken")
    with pytest.raises(Killed):
        train(until=calls)
    resumed, taken = train()
    assert taken == total - steps
    assert_same(resumed, unbroken)
    finished, taken = train()
    assert taken == 0
    assert_same(finished, unbroken)


def test_a_checkpoint_serves_no_other_training(train):
    short = replace(SETTINGS, epochs=1)
    train(settings=short)
    assert train(settings=replace(short, seed=1))[1] == 20
    assert train(settings=short, samples=(IMAGES[::-1], *SAMPLES[1:]))[1] == 20


def test_a_damaged_checkpoint_is_trained_again(train, tmp_path, caplog):
    short = replace(SETTINGS, epochs=1)
    unbroken, _ = train(settings=short)
    for path in (tmp_path / "checkpoints").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:-9])
    again, taken = train(settings=short)
    assert taken == 20
    assert_same(again, unbroken)


@contextmanager
def no_room_beyond(size):
    """Writes fail part of the way through, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_checkpoint_that_finds_no_room_spares_the_last_one(train, tmp_path):
    with pytest.raises(Killed):
        train(until=1)
    with no_room_beyond(1000), pytest.raises(OSError, match="could not be written"):
        train()
    assert [path.name for path in tmp_path.glob("checkpoints/*/*")] == ["16"]
    assert train()[1] % 20 == 4


@pytest.fixture(scope="module")
def job(scans, tmp_path_factory):
    """The command's words, an unbroken run's workdir, and the seconds it worked for."""
    folder = tmp_path_factory.mktemp("job")
    config = write_config(folder / "config.py", {"cnn": CNN_ENTRY, "hog": HOG_ENTRY}, folds=2)
    words = config, f"--data={scans}", "--checkpoint-seconds=0.2"
    process = at_work(*words, f"--workdir={folder / 'run'}")
    began = time.monotonic()
    finish(process)
    return words, folder / "run", time.monotonic() - began


def at_work(*words, **environment):
    process = start(*words, **environment)
    assert any("split 1" in line for line in process.stdout)
    return process


def assert_finishes(cli, job, workdir):
    words, unbroken, _ = job
    status, printed = cli(*words, f"--workdir={workdir}")
    assert status == 0, printed
    assert_frame_equal(predictions(workdir), predictions(unbroken), check_exact=True)
    files = [{path.relative_to(root) for path in root.rglob("*")} for root in (workdir, unbroken)]
    assert files[0] == files[1]
    return printed


@pytest.mark.parametrize("moment", np.random.default_rng(0).uniform(0, 0.7, 3).round(2))
def test_a_run_killed_at_any_moment_ends_as_an_unbroken_one(job, moment, cli, tmp_path):
    process = at_work(*job[0], f"--workdir={tmp_path}")
    time.sleep(moment * job[2])
    process.kill()
    process.communicate()
    assert_finishes(cli, job, tmp_path)


def test_a_killed_run_goes_on_within_its_fold_and_locks_others_out_until_then(job, cli, tmp_path):
    words = *job[0], f"--workdir={tmp_path}"
    process = at_work(*words, "--checkpoint-seconds=0")
    await_checkpoint(process, tmp_path)
    process.send_signal(signal.SIGSTOP)
    status, printed = cli(*words)
    process.kill()
    process.communicate()
    assert (status, "another run is working" in printed) == (1, True)
    assert "Resuming from step" in assert_finishes(cli, job, tmp_path)


@pytest.mark.parametrize("room", [500, 20_000])
def test_a_full_disk_gets_a_message_and_loses_nothing(job, room, cli, tmp_path):
    with no_room_beyond(room):
        status, printed = cli(*job[0], "--checkpoint-seconds=999", f"--workdir={tmp_path}")
    assert status == 1
    assert f"Error: {tmp_path}" in printed
    assert "disk has room" in printed
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("folds/*/*.npz")}
    assert bool(finished) == (room > 500)
    assert_finishes(cli, job, tmp_path)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


def test_a_damaged_fold_is_trained_again(job, cli, tmp_path):
    shutil.copytree(job[1], tmp_path, dirs_exist_ok=True)
    (tmp_path / "folds/hog/0-1.npz").write_bytes(b"")
    printed = assert_finishes(cli, job, tmp_path)
    assert printed.count(": split") == 1


def test_runs_share_a_cache_and_mend_its_damaged_entries(job, cli, tmp_path, monkeypatch):
    cache, (words, unbroken, _) = tmp_path / "cache", job
    monkeypatch.setenv("MAMMOJAX_CACHE", str(cache))
    wanted = predictions(unbroken).query("model == 'hog'").reset_index(drop=True)
    finish(*(start(*words, "--only=hog", f"--workdir={tmp_path / name}") for name in "ab"))

    damages = [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:-20] + bytes([content[-20] ^ 64]) + content[-19:],
    ]
    entries, rng = sorted(cache.glob("images-*/*/*")), np.random.default_rng(0)
    whole = {path: path.read_bytes() for path in entries}
    for path in entries:
        if rng.random() < 0.5 or "copies" in path.name:
            path.write_bytes(rng.choice(damages)(whole[path]))
    assert cli(*words, "--only=hog", f"--workdir={tmp_path / 'c'}")[0] == 0
    for name in "abc":
        assert_frame_equal(predictions(tmp_path / name), wanted, check_exact=True)
    assert whole == {path: path.read_bytes() for path in entries}
