"""The two tables that trtexec prints: the per-layer profile and the performance summary."""

import re
from pathlib import Path

from traceq.common.stats import VALUES_NEEDED
from traceq.errors import InputError
from traceq.readers.text.lines import cut_short
from traceq.readers.text.numbers import Numbers, is_number, ungroup
from traceq.records.facts import Fact, Layer, LayerTimes, Remark, Timing
from traceq.results import Note, Stats, Untraced

ITERATIONS = re.compile(r"=== Profile \((.{1,30}?) iterations")
SPACED_NUMBER = re.compile(r"(?<=\s\d) (?=\d{3}[., ])|(?<=\s\d\d) (?=\d{3}[., ])|(?<=\s\d{3}) (?=\d{3}[., ])")
# Without the header, a row is known by its decimals: two, four, four again if there is a median, and one.
CELLS = r"\d{1,9}\.\d\d(?: +\d{1,9}\.\d{4}){1,2} +\d{1,3}\.\d"
FOUR_DECIMALS = re.compile(r"\.\d{4} ")  # quick to rule out
BARE_ROW = re.compile(rf"({CELLS}) +(\S.*)|(\S.{{0,4000}}?)(?<! ) +({CELLS})")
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


FIGURE = re.compile(
    r"\b(min|max|mean|median|percentile)(?:\((\d\d)%\))?(?: =|:) ([0-9][0-9., ]{0,30}(?:e-\d\d)?) ms(?: at (\d\d)%)?"
)
QUERIES = re.compile(r"Timing trace has (.{1,30}?) queries")
AVERAGE = re.compile(
    r"Average on (\d{1,9}) runs - GPU latency: ([0-9][0-9.,]{0,30}) ms - Host latency: ([0-9][0-9.,]{0,30}) ms"
    r"(?: \(.{0,60}?enqueue ([0-9][0-9.,]{0,30}) ms)?"
)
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
        self.averages: list[tuple[str, ...]] = []  # runs, and their mean compute, latency and enqueue times

    def feed(self, number: int, level: str, message: str) -> None:
        if level == "V" or len(message) > MAX_SUMMARY_LINE:
            return
        message = message.strip()
        title, _, rest = ungroup(message).partition(": ")
        if title in SECTIONS and (not rest or rest.startswith("min =")):
            self.section = None if rest else SECTIONS[title]
            self._figures(SECTIONS[title], rest)
        elif self.section and title in ("min", "max", "mean", "median", "percentile"):
            self._figures(self.section, f"{title}: {rest}")
        elif title in ("Throughput", "throughput") and (match := THROUGHPUT.match(rest)):
            self.throughput = match[1]
        elif match := WARNING.fullmatch(message):
            self.warnings.append(match[1])
        elif match := AVERAGE.match(message):
            self.averages.append(match.groups(""))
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

    def _from_averages(self) -> list[Fact]:
        """Means of batches of runs give a mean, and no median or tail."""
        numbers = Numbers(self.path, [cell for row in self.averages for cell in row[1:]])

        def stats(column: int) -> Stats | None:
            batches = [(int(row[0]), numbers.time(row[column], "ms")) for row in self.averages]
            count = sum(runs for runs, mean in batches if mean is not None)
            if not count:
                return None
            total = sum(runs * mean for runs, mean in batches if mean is not None)
            return Stats(count, round(total / count), None, None, None, None, None)

        untraced = Untraced(
            compute_ns=stats(1),
            latency_ns=stats(2),
            enqueue_ns=stats(3),
            to_device_ns=None,
            to_host_ns=None,
            throughput_per_s=None,
            warnings=(),
        )
        return [Timing(self.path, untraced, gpu=self.gpu), cut_short(self.path, "before the performance summary")]

    def finish(self) -> list[Fact]:
        if self.averages and not self.cells and not self.profiler:
            return self._from_averages()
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
