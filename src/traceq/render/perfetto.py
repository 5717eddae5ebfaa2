"""The timeline in the Trace Event format that ui.perfetto.dev opens, with tracks for inferences, nodes and kernels."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Literal, TextIO, get_args

from traceq.common.kernel_names import short
from traceq.common.name_folding import fold

Track = Literal["inferences", "nodes", "kernels"]
Shown = Mapping[int, Callable[[Iterable[str]], list[str]]]  # by engine: its nodes, as people are shown them


def write(file: TextIO, inferences: Iterable[dict[str, Any]], launches: Iterable[dict[str, Any]], shown: Shown) -> None:
    """Both come in order of their start. A launch has its step's nodes, module and sources."""
    file.write('{"displayTimeUnit": "ns", "traceEvents": [\n')
    for place, event in enumerate(_events(inferences, launches, shown)):
        if place > 0:
            file.write(",\n")
        file.write(json.dumps(event))
    file.write("\n]}\n")


def _events(
    inferences: Iterable[dict[str, Any]], launches: Iterable[dict[str, Any]], shown: Shown
) -> Iterator[dict[str, Any]]:
    tracks = _Tracks()
    folded = cache(lambda engine, nodes: fold(shown[engine](nodes)))
    for row in inferences:
        details = {name: row[name] for name in ("steady", "launches", "busy_ns")}
        yield from tracks.slice(
            row["engine"], "inferences", f"inference {row['inference']}", row["start_ns"], row["span_ns"], details
        )
    for row in launches:
        place = row["start_ns"], row["duration_ns"]
        if row["nodes"] or row["serves"]:
            name = folded(row["engine"], tuple(row["nodes"] or row["serves"]))
            origin = {key: row[key] for key in ("module", "sources") if row[key]}
            yield from tracks.slice(
                row["engine"], "nodes", name if row["nodes"] else f"{row['class']} for {name}", *place, origin
            )
        yield from tracks.slice(
            row["engine"],
            "kernels",
            short(row["name"]),
            *place,
            {name: row[name] for name in ("class", "stream", "layer")},
        )


class _Tracks:
    """Slices on one track may not overlap, and launches do, so each track has as many lanes as it needs."""

    ORDER = get_args(Track)

    def __init__(self) -> None:
        self.ends: dict[tuple[int | None, str], list[int]] = {}

    def slice(
        self, engine: int | None, track: Track, name: str, start_ns: int, duration_ns: int, details: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        ends = self.ends.setdefault((engine, track), [])
        lane = next((lane for lane, end in enumerate(ends) if end <= start_ns), len(ends))
        ids = {"pid": 1 if engine is None else engine + 2, "tid": (self.ORDER.index(track) + 1) * 1000 + lane}
        if lane == len(ends):
            ends.append(0)
            yield {
                "ph": "M",
                "name": "process_name",
                **ids,
                "args": {"name": "outside inferences" if engine is None else f"engine {engine}"},
            }
            yield {"ph": "M", "name": "thread_name", **ids, "args": {"name": track + (f" {lane + 1}" if lane else "")}}
        ends[lane] = start_ns + duration_ns
        yield {
            "ph": "X",
            "cat": track,
            "name": name,
            **ids,
            "ts": start_ns / 1000,
            "dur": duration_ns / 1000,
            "args": details,
        }
