import gzip
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_resilience.errors import ConfigError, StorageError, ValidationError
from airflow_resilience.files import atomic_path
from airflow_resilience.sources import FileSource

KILLED = """
import os, sys
from airflow_resilience.files import atomic_path
with atomic_path(sys.argv[1], marker="_SUCCESS") as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_the_file_appears_only_when_it_is_whole(tmp_path):
    target = tmp_path / "new/day/out.csv.gz"
    with atomic_path(target, marker="_SUCCESS") as draft:
        draft.write_bytes(gzip.compress(b"a\n1\n"))
        assert draft.name == target.name
        assert not target.exists()
        with pytest.raises(StorageError, match="No file matches"):
            list(FileSource(tmp_path / "**/*"))
    assert names(target.parent) == ["_SUCCESS", "out.csv.gz"]
    assert list(FileSource(tmp_path / "**/*")) == [{"a": "1"}]


def test_each_step_is_on_disk_before_the_next(tmp_path, monkeypatch):
    target, marker, synced, fsync = tmp_path / "out", tmp_path / "done", [], os.fsync

    def watched(descriptor):
        synced.append((os.fstat(descriptor).st_ino, target.exists(), marker.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    with atomic_path(target, marker=marker) as draft:
        draft.write_text("new")
    file, directory, done = (path.stat().st_ino for path in (target, tmp_path, marker))
    assert synced == [
        (file, False, False),
        (directory, True, False),
        (done, True, True),
        (directory, True, True),
    ]


@pytest.mark.parametrize(
    ("work", "validate", "error"),
    [
        (lambda draft: (draft.write_text("half"), 1 / 0), None, ZeroDivisionError),
        (lambda draft: (draft / "x").read_text(), None, FileNotFoundError),
        (lambda draft: None, None, ConfigError),
        (lambda draft: draft.write_text("bad"), lambda path: int(path.read_text()), ValueError),
        (lambda draft: draft.write_text("bad"), lambda path: path.read_text() == "good", ValidationError),
        (lambda draft: draft.write_text(""), lambda path: path.stat().st_size, ValidationError),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(write, tmp_path, work, validate, error):
    target = write("old", "out")
    with pytest.raises(error), atomic_path(target, validate=validate, marker="_SUCCESS") as draft:
        work(draft)
    assert (names(tmp_path), target.read_text()) == (["out"], "old")


def test_a_retry_clears_its_own_leftovers_only(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "other"]).returncode == -9
    others = names(tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out"]).returncode == -9
    assert len(names(tmp_path)) == 2
    with atomic_path(tmp_path / "out", validate=lambda path: None) as draft:
        draft.write_text("whole")
    assert names(tmp_path) == [*others, "out"]
    assert (tmp_path / "out").read_text() == "whole"


def test_writers_of_one_path_do_not_disturb_each_other(tmp_path):
    target = tmp_path / "out"

    def write(number):
        with atomic_path(target) as draft:
            draft.write_text(f"{number:03}" * 1000)
        return target.read_text()

    with ThreadPoolExecutor(4) as pool:
        assert all(text == text[:3] * 1000 for text in pool.map(write, range(60)))
    assert names(tmp_path) == ["out"]


def test_permissions_and_links_are_kept(write, tmp_path):
    real, link = write("old", "x" * 255), tmp_path / "link"
    usual = real.stat().st_mode
    real.chmod(0o640)
    link.symlink_to(real)
    for path in (link, tmp_path / "new"):
        with atomic_path(path) as draft:
            draft.write_text("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o640)
    assert (tmp_path / "new").stat().st_mode == usual


def test_paths_that_cannot_be_written(write, tmp_path):
    for path, marker in (
        ("s3://bucket/a", None),
        (tmp_path, None),
        (tmp_path / "a", "a"),
        (tmp_path / "a", True),
    ):
        with pytest.raises(ConfigError), atomic_path(path, marker=marker):
            pytest.fail("the block ran")
    with pytest.raises(StorageError, match="could not be written"), atomic_path(write("") / "out"):
        pytest.fail("the block ran")
