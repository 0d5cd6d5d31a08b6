"""The cache's limit, and the `cache` command."""

import os
import subprocess
import sys

import pytest

from mammojax.cli import main
from mammojax.errors import InputError
from mammojax.files.cache import cache_path, is_whole, save_entry
from mammojax.files.eviction import Lease, limit_bytes, trim


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Ten entries of 1000 bytes, the first the oldest, beside a file that is not ours."""
    monkeypatch.setenv("MAMMOJAX_CACHE", str(tmp_path))
    (folder := tmp_path / f"images-{'0' * 16}/ab").mkdir(parents=True)
    for number in range(10):
        (folder / str(number)).write_bytes(bytes(1000))
        os.utime(folder / str(number), (number, number))
    (tmp_path / "images-of-mine").mkdir()
    (tmp_path / "images-of-mine/scan.png").write_bytes(bytes(5000))
    return tmp_path


def kept(cache):
    assert (cache / "images-of-mine/scan.png").exists()
    return sorted(int(path.name) for path in cache.glob("images-0*/ab/*"))


def test_the_last_user_to_end_deletes_the_oldest_entries(cache, monkeypatch):
    monkeypatch.setenv("MAMMOJAX_CACHE_GB", "3.5e-6")
    first, second = Lease(cache), Lease(cache)
    first.end()
    assert len(kept(cache)) == 10
    second.end()
    assert kept(cache) == [7, 8, 9]


def test_a_running_process_protects_the_cache_and_a_killed_one_does_not(cache):
    program = (
        "from mammojax.files.cache import cache_path; cache_path('ab', 'x'); "
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as user:
        user.stdout.readline()
        assert trim(cache, 0) is None
        assert main(["cache", "--clear"]) == 1
        user.kill()
    assert len(trim(cache, 0)) == 10


def test_reading_an_entry_makes_it_recent(cache):
    save_entry(path := cache_path("cd", "x"), b"content")
    os.utime(path, (1, 1))
    assert is_whole(path)
    assert path.stat().st_mtime > 1e9


def test_the_command_shows_trims_and_clears(cache, monkeypatch, capsys):
    monkeypatch.setenv("MAMMOJAX_CACHE_GB", "2.5e-6")
    assert main(["cache"]) == 0
    assert "in 10 file(s)" in capsys.readouterr().out
    assert main(["cache", "--trim"]) == 0
    assert kept(cache) == [8, 9]
    assert main(["cache", "--clear"]) == 0
    assert kept(cache) == []


@pytest.mark.parametrize("text", ["much", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(text, monkeypatch):
    monkeypatch.setenv("MAMMOJAX_CACHE_GB", text)
    with pytest.raises(InputError, match="MAMMOJAX_CACHE_GB"):
        limit_bytes()
