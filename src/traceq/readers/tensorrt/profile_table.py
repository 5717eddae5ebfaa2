"""The table of layer times that trtexec prints."""

import re
from pathlib import Path

from traceq.errors import InputError
from traceq.readers.text.lines import cut_short
from traceq.readers.text.numbers import Numbers, is_number, ungroup
from traceq.records.facts import Fact, Layer, LayerTimes

ITERATIONS = re.compile(r"=== Profile \((.{1,30}?) iterations")
SPACED_NUMBER = re.compile(r"(?<=\s\d) (?=\d{3}[., ])|(?<=\s\d\d) (?=\d{3}[., ])|(?<=\s\d{3}) (?=\d{3}[., ])")
# Without the header, a row is known by its decimals: two, four, four again if there is a median, and one.
CELLS = r"\d{1,9}\.\d\d(?: +\d{1,9}\.\d{4}){1,2} +\d{1,3}\.\d"
FOUR_DECIMALS = re.compile(r"\.\d{4} ")  # quick to rule out
BARE_ROW = re.compile(rf"({CELLS}) +(\S.*)|(\S.{{0,4000}}?)(?<! ) +({CELLS})")
LEADING_CELLS, TRAILING_CELLS = 20, 80  # characters at a row's start or end, in which a space may group digits
TOTAL_IS_FINER = 100  # past this many runs: the total has two decimals and the average four


def bare_row(message: str) -> re.Match[str] | None:
    return BARE_ROW.fullmatch(message.strip()) if FOUR_DECIMALS.search(message) else None


class ProfileTable:
    """The name comes first up to 8.5 and last from 8.6.1, with exceptions: the header decides."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.iterations = ""
        self.rows: list[tuple[str, list[str]]] = []
        self.columns = 0  # of numbers; 0 outside the table
        self.name_first = False
        self.bare_rows: list[tuple[str, list[str]]] = []

    def feed(self, number: int, level: str, message: str) -> None:
        if "(ms)" in message and "Avg." in message and "Layer" in message:
            self.rows, self.columns = [], 4 if "Median" in message else 3
            self.name_first = message.lstrip().startswith("Layer")
        elif self.columns:
            self._row(ungroup(message).strip())
        elif message.startswith("=== Profile") and (match := ITERATIONS.match(message)):
            self.iterations = match[1]
        elif level in ("", "I") and not self.rows and (match := bare_row(message)):
            self.bare_rows.append((match[2] or match[3], (match[1] or match[4]).split()))

    def _headless(self) -> list[Fact]:
        rows = [(name, cells) for name, cells in self.bare_rows if name != "Total"]
        if not rows:
            return []
        if any(name == "Total" for name, _ in self.bare_rows[:-1]):
            raise InputError(self.path, "it holds rows of several profiles without their headers. Split the file")
        numbers = Numbers(self.path, [cell for _, cells in rows for cell in cells])
        layers = [Layer(name, time_ns=numbers.scaled(numbers(cells[1]), 1e6)) for name, cells in rows]
        times = LayerTimes(self.path, layers, None, complete=False)
        return [times, cut_short(self.path, "to rows of a profile without its header")]

    def _row(self, row: str) -> None:
        if self.name_first:
            row = row[:-TRAILING_CELLS] + SPACED_NUMBER.sub("", row[-TRAILING_CELLS:])
            name, *cells = row.rsplit(None, self.columns) or [""]
        else:
            row = SPACED_NUMBER.sub("", " " + row[:LEADING_CELLS]) + row[LEADING_CELLS:]
            *cells, name = row.split(None, self.columns) or [""]
        if len(cells) == self.columns and all(is_number(cell) for cell in cells[:2]):
            if name == "Total":
                self.columns = 0
            else:
                self.rows.append((name, cells))

    def finish(self) -> list[Fact]:
        if not self.rows:
            return self._headless()
        numbers = Numbers(self.path, [cell for _, cells in self.rows for cell in cells])
        runs = numbers.count(self.iterations)
        if runs and runs > TOTAL_IS_FINER:
            column, scale = 0, 1e6 / runs
        else:
            column, scale = 1, 1e6
        layers = [Layer(name, time_ns=numbers.scaled(numbers(cells[column]), scale)) for name, cells in self.rows]
        times = LayerTimes(self.path, layers, runs, complete=not self.columns)
        return [times] if times.complete else [times, cut_short(self.path, "before the profile's Total row")]
