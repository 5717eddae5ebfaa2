"""traceq removes only what it can prove it made."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from support import SAMPLES, cli

from traceq.common.files import write_text
from traceq.common.scratch import CLAIM, Scratch, sweep
from traceq.readers.sqlite import absolute_uri
from traceq.timeline import cache

KILLED = """
import os, pathlib, sys
from traceq.common.files import write_text
from traceq.common.scratch import Scratch
scratch = Scratch(pathlib.Path(sys.argv[1]))
(scratch.folder / "export.sqlite").write_text("the environment")
os._exit(9)
"""


@pytest.fixture
def abandoned(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path])
    (folder,) = tmp_path.iterdir()
    return folder


@pytest.mark.parametrize(
    "name", [".traceq-20261225-baseline.json", "traceq-20261225-old.scratch", ".traceq-20261225-old.scratch"]
)
def test_a_users_file_or_folder_with_a_name_like_ours_stays(tmp_path, name):
    kept = [tmp_path / "a" / name, tmp_path / "b" / name / CLAIM]
    for path in kept:
        path.parent.mkdir(parents=True)
        path.write_text("mine")

    for folder in "ab":
        write_text(tmp_path / folder / "out.json", "{}")

    assert [path.read_text() for path in kept] == ["mine", "mine"]


def test_what_a_killed_process_left_goes_but_not_a_copy_or_a_link(abandoned, tmp_path):
    copy = shutil.copytree(abandoned, tmp_path / "backup" / abandoned.name)
    link = tmp_path / ".traceq-link.scratch"
    link.symlink_to(copy)

    sweep(copy.parent)
    sweep(tmp_path)

    assert not abandoned.exists()
    assert (link / "export.sqlite").exists()


def test_another_machines_folder_stays(abandoned, write, monkeypatch):
    monkeypatch.setattr("traceq.common.scratch.BOOT_ID", write("another machine"))

    sweep(abandoned.parent)

    assert (abandoned / "export.sqlite").exists()


def test_a_folder_in_use_stays(tmp_path):
    with Scratch(tmp_path) as scratch:
        folder = scratch.folder
        sweep(tmp_path)
        assert folder.exists()
    assert not folder.exists()


def test_an_export_that_is_still_open_goes_at_a_later_sweep(abandoned, monkeypatch):
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if path.suffix == ".sqlite":
            raise PermissionError
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", as_on_windows)
        sweep(abandoned.parent)
    assert abandoned.exists()

    sweep(abandoned.parent)
    assert not abandoned.exists()


def test_the_cache_evicts_only_its_own(monkeypatch):
    folder = Path(os.environ["TRACEQ_CACHE_DIR"])
    mine = {folder / "project.timeline", folder / f"{'a' * 32}.timeline"}
    for path in mine:
        path.write_text("mine")
    monkeypatch.setattr(cache, "MAX_ENTRIES", 0)

    assert cli("summarize", SAMPLES / "encoder.sqlite").status == 0
    assert set(folder.iterdir()) == mine


def test_uris_of_windows_paths():
    assert absolute_uri(PureWindowsPath(r"\\nas\runs\a b.sqlite")) == "file:////nas/runs/a%20b.sqlite?mode=ro"
    assert absolute_uri(PureWindowsPath(r"C:\runs\#1.sqlite")) == "file:///C:/runs/%231.sqlite?mode=ro"


def test_sqlite_takes_the_form_of_a_unc_uri():
    doubled = PurePosixPath(f"/{SAMPLES / 'encoder.sqlite'}")

    with closing(sqlite3.connect(absolute_uri(doubled), uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL").fetchone() == (1600,)
