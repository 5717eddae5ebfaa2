"""The two tables that trtexec prints: the per-layer profile and the performance summary."""

import re
from pathlib import Path

from traceq.common.stats import VALUES_NEEDED
from traceq.readers.text.lines import cut_short
from traceq.readers.text.numbers import Numbers, is_number, ungroup
from traceq.records.facts import Fact, Layer, LayerTimes, Remark, Timing
from traceq.results import Note, Stats, Untraced

ITERATIONS = re.compile(r"=== Profile \((.{1,30}?) iterations")
SPACED_NUMBER = re.compile(r"(?<=\s\d) (?=\d{3}[., ])|(?<=\s\d\d) (?=\d{3}[., ])|(?<=\s\d{3}) (?=\d{3}[., ])")
TOTAL_IS_FINER = 100  # past this many runs: the total has two decimals and the average four


class ProfileTable:
    """The name comes first up to 8.5 and last from 8.6.1, with exceptions: the header decides."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.iterations = ""
        self.rows: list[tuple[str, list[str]]] = []
        self.columns = 0  # of numbers; 0 outside the table
        self.name_first = False

    def feed(self, number: int, level: str, message: str) -> None:
        if "(ms)" in message and "Avg." in message and "Layer" in message:
            self.rows, self.columns = [], 4 if "Median" in message else 3
            self.name_first = message.lstrip().startswith("Layer")
        elif self.columns:
            self._row(ungroup(message).strip())
        elif message.startswith("=== Profile") and (match := ITERATIONS.match(message)):
            self.iterations = match[1]

    def _row(self, row: str) -> None:
        if self.name_first:
            name, *cells = (row[:-80] + SPACED_NUMBER.sub("", row[-80:])).rsplit(None, self.columns) or [""]
        else:
            *cells, name = (SPACED_NUMBER.sub("", " " + row[:20]) + row[20:]).split(None, self.columns) or [""]
        if len(cells) == self.columns and all(is_number(cell) for cell in cells[:2]):
            if name == "Total":
                self.columns = 0
            else:
                self.rows.append((name, cells))

    def finish(self) -> list[Fact]:
        if not self.rows:
            return []
        numbers = Numbers(self.path, [cell for _, cells in self.rows for cell in cells])
        runs = numbers.count(self.iterations)
        if runs and runs > TOTAL_IS_FINER:
            column, scale = 0, 1e6 / runs
        else:
            column, scale = 1, 1e6
        layers = [Layer(name, time_ns=numbers.scaled(numbers(cells[column]), scale)) for name, cells in self.rows]
        times = LayerTimes(self.path, layers, runs, complete=not self.columns)
        return [times] if times.complete else [times, cut_short(self.path, "before the profile's Total row")]


FIGURE = re.compile(
    r"\b(min|max|mean|median|percentile)(?:\((\d\d)%\))?(?: =|:) ([0-9][0-9., ]{0,30}(?:e-\d\d)?) ms(?: at (\d\d)%)?"
)
QUERIES = re.compile(r"Timing trace has (.{1,30}?) queries")
SECTIONS = {
    "Latency": "latency",
    "Host Latency": "latency",
    "Enqueue Time": "enqueue",
    "GPU Compute Time": "compute",
    "GPU Compute": "compute",
    "H2D Latency": "to_device",
    "D2H Latency": "to_host",
}
THROUGHPUT = re.compile(r"([0-9][0-9., ]{0,30}) qps")
WARNING = re.compile(r"\* ((?:Throughput may be|GPU compute time is) .*?)(?: rather than .*|\.)?")
MAX_SUMMARY_LINE = 1000  # characters
PROFILER_SIGNS = ("==PROF==", "Collecting data...", "Generating '")


class Summary:
    """From 8.0 each figure is a line; in 7.2 it is a block under a title."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cells: dict[str, dict[str, str]] = {}
        self.section: str | None = None
        self.queries = ""
        self.gpu: str | None = None
        self.profiler = ""
        self.throughput = ""
        self.warnings: list[str] = []

    def feed(self, number: int, level: str, message: str) -> None:
        if level == "V" or len(message) > MAX_SUMMARY_LINE:
            return
        title, _, rest = ungroup(message).strip().partition(": ")
        if title in SECTIONS and (not rest or rest.startswith("min =")):
            self.section = None if rest else SECTIONS[title]
            self._figures(SECTIONS[title], rest)
        elif self.section and title in ("min", "max", "mean", "median", "percentile"):
            self._figures(self.section, f"{title}: {rest}")
        elif title in ("Throughput", "throughput") and (match := THROUGHPUT.match(rest)):
            self.throughput = match[1]
        elif match := WARNING.fullmatch(message.strip()):
            self.warnings.append(match[1])
        elif title == "Selected Device":
            self.gpu = rest
        elif match := QUERIES.match(title):
            self.queries = match[1]
        elif title.startswith(PROFILER_SIGNS):
            self.profiler = title[:8]
        elif level:
            self.section = None

    def _figures(self, section: str, text: str) -> None:
        for name, before, cell, after in FIGURE.findall(text):
            self.cells.setdefault(section, {})[f"p{before or after}" if name == "percentile" else name] = cell

    def finish(self) -> list[Fact]:
        if not self.cells or self.profiler == "==PROF==":  # ncu's own note says that its times are no latency
            return []
        if self.profiler:
            message = f"trtexec ran under a profiler in {self.path.name}, so its own latency figures are not used."
            return [Remark(self.path, Note("profiled-timing", message))]
        numbers = Numbers(self.path, [cell for cells in self.cells.values() for cell in cells.values()])
        count = numbers.count(self.queries)

        def stats(section: str) -> Stats | None:
            cells = self.cells.get(section, {})
            names = ("mean", "median", "p90", "p99", "min", "max")
            enough = [name for name in names if not count or count >= VALUES_NEEDED.get(name, 0)]
            values = [numbers.time(cells.get(name, ""), "ms") if name in enough else None for name in names]
            return Stats(count, *values) if cells else None

        untraced = Untraced(
            compute_ns=stats("compute"),
            latency_ns=stats("latency"),
            enqueue_ns=stats("enqueue"),
            to_device_ns=stats("to_device"),
            to_host_ns=stats("to_host"),
            throughput_per_s=numbers(self.throughput) if self.throughput else None,
            warnings=tuple(dict.fromkeys(self.warnings)),
        )
        return [Timing(self.path, untraced, gpu=self.gpu)]
