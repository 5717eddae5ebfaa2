"""What the readers of line-by-line formats share.

One log may hold the output of several tools, so each sees every line.
"""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from traceq.records.facts import Fact, Remark
from traceq.results import Note

csv.field_size_limit(1 << 30)


class LineReader(ABC):
    TRIGGERS: tuple[str, ...]  # until one of these appears, the reader is not shown any lines

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def is_triggered(cls, text: str) -> bool:
        return any(trigger in text for trigger in cls.TRIGGERS)

    @abstractmethod
    def feed(self, number: int, line: str) -> None: ...

    @abstractmethod
    def finish(self, ends_in_newline: bool) -> list[Fact]: ...


def cut_short(path: Path, where: str) -> Remark:
    return Remark(path, Note("cut-short", f"{path.name} is cut short {where}; the figures cover what it holds."))


def csv_cells(line: str, delimiter: str) -> list[str]:
    """One line at a time, so that a stray quote in a program's output cannot swallow the rows after it."""
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]
    except csv.Error:
        return []


def csv_header(line: str, *required: str, known: Iterable[str] = ()) -> tuple[str, list[str]] | None:
    """The delimiter and column names, if the line is a header with the required columns.

    Those and the `known` ones come back as they are spelled here, whatever their case in the file.
    """
    lowered = line.lower()
    if all(name.lower() in lowered for name in required):
        spelled = {name.lower(): name for name in (*required, *known)}
        for delimiter in ",;\t|":
            cells = [spelled.get(cell.lower(), cell) for cell in csv_cells(line, delimiter)]
            if set(required) <= set(cells):
                return delimiter, cells
    return None
