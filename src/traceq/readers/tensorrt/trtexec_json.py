"""trtexec's --exportLayerInfo, --exportProfile and --exportTimes."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from traceq.errors import InputError
from traceq.readers.tensorrt.layer_json import layer_from_json
from traceq.readers.text import json_text
from traceq.readers.text.lines import cut_short
from traceq.readers.text.numbers import Numbers, nanoseconds
from traceq.records.facts import Fact, Layer, LayerInfo, LayerTimes, Timing
from traceq.results import Stats, Untraced

AVERAGE = re.compile(r'"averageMs" : "?(.{1,40}?)"?(?:, "| \})')
ROW = re.compile(r'^[ ,]{0,9}\{(?! "count")', re.MULTILINE)
COUNT = re.compile(r'"count" : "?(.{1,30}?)"? \}')
ARRAY_END = re.compile(r"^ {0,9}\]|\} ?\](?=\s{0,9}\[\s{0,9}\{|$)", re.MULTILINE)
FIRST_RECORD = re.compile(r'\{\s{0,99}"count"\s{0,9}:')
LAYER_LIST = re.compile(r'(?:^|\})\{\s{0,99}"Layers"\s{0,9}:', re.MULTILINE)


def layer_info(path: Path, text: str, start: int) -> list[Fact]:
    if LAYER_LIST.search(text, start + 1):
        raise _several(path, "layer list")
    entries = json_text.value(path, text, start).get("Layers")
    if not isinstance(entries, list):
        entries = []
    layers = [layer for entry in entries if (layer := layer_from_json(entry))]
    if not layers:
        raise InputError(path, "the layer list is empty; build the engine with --profilingVerbosity=detailed")
    return [LayerInfo(path, layers)]


def profile(path: Path, text: str, start: int) -> list[Fact]:
    if _follows_the_array(text, start, '"averageMs"') or len(FIRST_RECORD.findall(text, start)) > 1:
        raise _several(path, "profile")
    rows, count, complete = _as_written(path, text[start:])
    if not rows:
        records, complete = json_text.records(path, text, start)
        count = next((json_text.number(record, "count") for record in records if "count" in record), None)
        records = [record for record in records if "name" in record or "count" not in record]
        for number, record in enumerate(records, 1):
            if record.get("name") is None:
                raise InputError(path, f"layer {number} of the profile has no name; export the profile again")
        rows = [(str(record["name"]), json_text.number(record, "averageMs")) for record in records]
    if not rows:
        raise InputError(path, "the profile lists no layers")
    layers = [Layer(name, time_ns=None if ms is None else nanoseconds(path, ms * 1e6)) for name, ms in rows]
    untimed = [layer.name for layer in layers if layer.time_ns is None]
    times = LayerTimes(path, layers, nanoseconds(path, count) if count else None, complete and not untimed)
    if complete and untimed:
        return [times, cut_short(path, f"at {untimed[0]}, which has no time")]
    return [times] if complete else [times, cut_short(path, f"after {len(layers)} layers")]


def _follows_the_array(text: str, start: int, key: str) -> bool:
    end = ARRAY_END.search(text, start)
    return end is not None and text.find(key, end.end()) >= 0


def _several(path: Path, what: str) -> InputError:
    return InputError(path, f"it holds more than one run's {what}, one after another. Save each in a file of its own")


def _as_written(path: Path, text: str) -> tuple[list[tuple[str, float | None]], float | None, bool]:
    """trtexec escapes nothing and formats numbers by the locale, so what it writes is not always JSON."""
    cells = []
    for line in text.split("\n"):
        name, found, rest = line.partition('{ "name" : "')[2].rpartition('", "timeMs" : ')
        if found and (average := AVERAGE.search(rest)):
            cells.append((name, average[1]))
    complete = bool(re.search(r"^\s{0,9}\]", text, re.MULTILINE))
    listed = max(len(ROW.findall(text)), text.count('"timeMs"'))
    if len(cells) < (listed if complete else listed - 1):  # a cut may spoil the last row
        return [], None, False
    count = COUNT.search(text)
    numbers = Numbers(path, [cell for _, cell in cells])
    return [(name, numbers(cell)) for name, cell in cells], numbers.count(count[1]) if count else None, complete


def times(path: Path, text: str, start: int) -> list[Fact]:
    if _follows_the_array(text, start, '"computeMs"'):
        raise _several(path, "timings")
    records, complete = json_text.records(path, text, start)
    records = [record for record in records if json_text.number(record, "computeMs") is not None]
    if not records:
        raise InputError(path, "it lists no timed queries")
    # TensorRT 7.2 has other keys, and writes the enqueue's times under those of the input copy.
    began, ended = ("startInMs", "endInMs") if "startInMs" in records[0] else ("startEnqMs", "endEnqMs")
    enqueue = [end - begin for begin, end in _pairs(records, [began], [ended])]
    copies = _pairs(records, ["h2dMs", "inMs"], ["d2hMs", "outMs"])
    period = [later - earlier for earlier, later in pairwise(sorted(_column(records, "startComputeMs")))]

    def stats(values: list[float]) -> Stats | None:
        return Stats.of([nanoseconds(path, max(value, 0) * 1e6) for value in values])

    untraced = Untraced(
        compute_ns=stats(_column(records, "computeMs")),
        latency_ns=stats(_column(records, "latencyMs")),
        enqueue_ns=stats(enqueue),
        to_device_ns=stats([to_device for to_device, _ in copies]),
        to_host_ns=stats([to_host for _, to_host in copies]),
        throughput_per_s=round(1000 * len(period) / sum(period), 3) if sum(period) else None,
    )
    timing = Timing(path, untraced, stats([sum(pair) for pair in copies]), stats(period))
    return [timing] if complete else [timing, cut_short(path, f"after {len(records)} queries")]


def _pairs(records: list[dict[str, Any]], first: list[str], second: list[str]) -> list[tuple[float, float]]:
    pairs = ((json_text.number(record, *first), json_text.number(record, *second)) for record in records)
    return [(a, b) for a, b in pairs if a is not None and b is not None]


def _column(records: list[dict[str, Any]], *keys: str) -> list[float]:
    return [found for record in records if (found := json_text.number(record, *keys)) is not None]
