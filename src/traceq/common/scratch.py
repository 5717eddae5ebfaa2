"""Scratch space that outlives no run."""

import os
import platform
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

SCRATCH_PREFIX, SCRATCH_SUFFIX = ".traceq-", ".scratch"
CLAIM = ".made-by-traceq"
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def sweep(parent: Path) -> None:
    """Remove the scratch folders that a killed traceq left behind.

    A name proves nothing, and nor does a process id, which may be another container's. So a scratch folder holds a
    claim that describes that very folder, and its maker keeps the claim locked for as long as it lives.
    """
    for folder in parent.glob(f"{SCRATCH_PREFIX}*{SCRATCH_SUFFIX}"):
        with suppress(OSError):
            if _is_abandoned(folder):
                _remove(folder)


def _is_abandoned(folder: Path) -> bool:
    if folder.is_symlink() or not (folder / CLAIM).is_file():
        return False
    expected = _claim_text(folder)
    with (folder / CLAIM).open("r+b") as claim:
        if claim.read(len(expected) + 1) != expected:
            return False
        return _lock(claim)


def _claim_text(folder: Path) -> bytes:
    """False of a copy, of a renamed folder, and on another machine, whose locks a shared disk may not show."""
    machine = BOOT_ID.read_text().strip() if BOOT_ID.exists() else platform.node()
    return os.fsencode(f"traceq scratch {folder.name}, inode {folder.stat().st_ino}, on {machine}\n")


def _lock(claim: BinaryIO) -> bool:
    """The system lets go of it when the file is closed or the process ends, however it ends."""
    claim.seek(0)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(claim.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove(folder: Path) -> None:
    """The claim goes last: if Windows refuses a file that is still open, a later sweep can finish."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != CLAIM:
            path.unlink()
    (folder / CLAIM).unlink(missing_ok=True)
    folder.rmdir()


def _release(folder: Path, claim: BinaryIO) -> None:
    with suppress(OSError):
        claim.close()
        _remove(folder)


class Scratch:
    """A private temporary folder, made when first needed.

    An export holds the program's environment, so it is short-lived.
    """

    def __init__(self, within: Path | None = None) -> None:
        self.within = within

    @cached_property
    def folder(self) -> Path:
        sweep(self.within or Path(tempfile.gettempdir()))
        folder = Path(tempfile.mkdtemp(SCRATCH_SUFFIX, SCRATCH_PREFIX, self.within)).absolute()
        claim = (folder / CLAIM).open("xb", buffering=0)
        self._release = weakref.finalize(self, _release, folder, claim)
        if _lock(claim):  # on a disk without locks the claim stays empty, and nothing sweeps the folder
            claim.write(_claim_text(folder))
        return folder

    def close(self) -> None:
        if self.__dict__.pop("folder", None):
            self._release()

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
