"""The timeline of a trace: its events, inferences and sites, as columns."""

import re
from dataclasses import dataclass, replace

import numpy as np

from traceq.errors import TraceqError
from traceq.records.events import COPY_NAMES, Array, Columns, Kind, Trace, take
from traceq.timeline import inferences, markers, steps
from traceq.timeline.arrays import pick
from traceq.timeline.intervals import Axis, Intervals
from traceq.timeline.locate import locate
from traceq.timeline.markers import Source

RANGES_LISTED = 12


@dataclass(frozen=True)
class Timeline:
    events: Columns
    inferences: Columns
    sites: Columns
    own_ranges: Columns
    strings: list[str]
    gpus: dict[str, str]
    lost_events: bool

    def kernel_names(self) -> list[str]:
        used = np.zeros(len(self.strings), bool)
        used[self.events["name"]] = True
        return [
            name for index in np.flatnonzero(used).tolist() if (name := self.strings[index]) not in COPY_NAMES.values()
        ]

    def kernels_between_cycles(self) -> int:
        """The kernels in no inference that a thread launched amid inferences found from its sequence."""
        cyclic = self.inferences["source"] == Source.CYCLE
        if not cyclic.any():
            return 0
        inference, thread = self.events["inference"], self.events["thread"]
        rows = np.flatnonzero(pick(cyclic, inference))
        strays = np.flatnonzero((inference < 0) & (self.events["kind"] == Kind.KERNEL))
        after = np.searchsorted(rows, strays)
        inside = (after > 0) & (after < len(rows))
        return int(np.sum(thread[rows[after[inside] - 1]] == thread[rows[after[inside]]]))


def build(trace: Trace) -> Timeline:
    events, found, own_ranges = locate(trace)
    marker = events.pop("marker")
    bare = Timeline(events, {}, {}, own_ranges, trace.strings, trace.gpus, trace.lost_events)
    return regroup(bare, found, marker, np.zeros(len(marker), np.int8))


def regroup(timeline: Timeline, found: Columns, marker: Array, part: Array) -> Timeline:
    """The same events, in the inferences that these markers give."""
    events = dict(timeline.events)
    work = inferences.Grouped(events, marker)
    table = inferences.measure(events, found, work)
    return replace(timeline, events=events, inferences=table, sites=steps.assign(events, table, work, part))


def by_range(timeline: Timeline, pattern: re.Pattern[str], glob: str) -> Timeline:
    """Make an inference of each outermost range of the program's whose text matches."""
    ranges, events = timeline.own_ranges, timeline.events
    matches = np.array([bool(pattern.fullmatch(text)) for text in timeline.strings])
    chosen = take(ranges, matches[ranges["text"]])
    if not len(chosen["text"]):
        raise TraceqError(f"no NVTX range matches --range {glob!r}. {_ranges_found(timeline)}")
    axis = Axis([events["thread"], chosen["thread"]], [events["call"], chosen["start"], chosen["end"]])
    lookup = Intervals(axis, chosen, np.arange(len(chosen["text"])), outermost=True)
    marker = lookup.around(axis.place(events["thread"], events["call"]))
    found = markers.make(Source.RANGE, chosen["thread"], chosen["start"], chosen["end"], 1)
    return regroup(timeline, found, marker, pick(timeline.inferences["engine"], events["inference"], -1))


def _ranges_found(timeline: Timeline) -> str:
    texts = np.flatnonzero(np.bincount(timeline.own_ranges["text"]))
    families: dict[str, str] = {}
    for text in (timeline.strings[index] for index in texts):
        family = re.sub(r"\d+", "*", text)
        families[family] = family if family in families else text
    if not families:
        return "The trace has no ranges of the program's own."
    listed = ", ".join(repr(name) for name in list(families.values())[:RANGES_LISTED])
    return f"The program's ranges: {listed}{', …' if len(families) > RANGES_LISTED else ''}"
