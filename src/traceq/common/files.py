"""Writing files without ever losing one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from traceq.common.scratch import Scratch
from traceq.errors import InputError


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
    try:
        with Scratch(final.parent) as scratch:
            partial = scratch.folder / f"partial{final.suffix}"
            partial.touch()
            yield partial
            partial.replace(final)
    except OSError as error:
        raise InputError(target, f"cannot be written: {(error.strerror or str(error)).lower()}") from error


def write_text(target: Path, text: str, inputs: Iterable[Path] = ()) -> None:
    with replacing(target, inputs) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
