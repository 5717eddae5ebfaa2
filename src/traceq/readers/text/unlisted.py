"""A table of kernels that has lost rows. Its shares tell how much time they held."""

from pathlib import Path

from traceq.readers.text.numbers import nanoseconds
from traceq.records.facts import KernelTotal, Remark
from traceq.results import Note

UNLISTED = "[rows not listed]"


def missing_rows(path: Path, listed_ns: int, listed_pct: float, with_transfers: bool) -> tuple[KernelTotal, Remark]:
    """One row that stands for them all, so that every share stays a share of the whole."""
    rest = KernelTotal(UNLISTED, None, nanoseconds(path, listed_ns * (100 / listed_pct - 1)))
    whole, caveat = ("the GPU's", ", and may include transfers") if with_transfers else ("the kernels'", "")
    message = (
        f"The rows of {path.name} are {listed_pct:.3g}% of {whole} time, by its own shares. "
        f"The rest is counted as {UNLISTED}{caveat}."
    )
    return rest, Remark(path, Note("cut-short", message))
