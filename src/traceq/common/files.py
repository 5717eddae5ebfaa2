"""Writing files without ever losing one, and scratch space that outlives no run."""

import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from traceq.errors import InputError

SCRATCH_PREFIX = "traceq-"


def refuse_inputs(target: Path, inputs: Iterable[Path]) -> None:
    if target.exists() and any(path.exists() and path.samefile(target) for path in inputs):
        raise InputError(target, "this is one of the input files; choose another name for the output")


@contextmanager
def replacing(target: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """A path to write, which becomes the target only once it is whole."""
    refuse_inputs(target, inputs)
    if target.exists() and not target.is_file():
        raise InputError(target, "cannot be written: it is not a regular file")
    final = target.resolve()
    partial = final.with_name(f".{SCRATCH_PREFIX}{os.getpid()}-{secrets.token_hex(4)}{final.suffix}")
    try:
        sweep(final.parent)
        partial.touch()
        yield partial
        partial.replace(final)
    except OSError as error:
        raise InputError(target, f"cannot be written: {(error.strerror or str(error)).lower()}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(target: Path, text: str, inputs: Iterable[Path] = ()) -> None:
    with replacing(target, inputs) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def sweep(folder: Path) -> None:
    """Remove what a killed traceq left behind. Such names carry the id of the process that made them."""
    if os.name != "posix":
        return
    for path in (*folder.glob(f"{SCRATCH_PREFIX}*-*.scratch"), *folder.glob(f".{SCRATCH_PREFIX}*-*")):
        pid = path.name.split("-")[1]
        with suppress(OSError, OverflowError):
            try:
                os.kill(int(pid) if pid.isdecimal() else os.getpid(), 0)
            except ProcessLookupError:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


class Scratch:
    """A private temporary folder, made when first needed.

    An export holds the program's environment, so it is short-lived.
    """

    def __init__(self, within: Path | None = None) -> None:
        self.within = within

    @cached_property
    def folder(self) -> Path:
        sweep(self.within or Path(tempfile.gettempdir()))
        folder = Path(tempfile.mkdtemp(".scratch", f"{SCRATCH_PREFIX}{os.getpid()}-", self.within))
        self._remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def close(self) -> None:
        if self.__dict__.pop("folder", None):
            self._remove()

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
