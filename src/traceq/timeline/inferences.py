"""From located events and markers to inferences, engines, variants and each launch's own time."""

import numpy as np

from traceq.records.events import THREAD_MASK, Array, Columns, Kind, take
from traceq.timeline.arrays import mix, number_by_first, pick, positions, run_lengths, run_starts, total_by
from traceq.timeline.intervals import Axis


class Grouped:
    """The GPU work that lies in markers: its `rows` of the events, in call order, one stretch an inference."""

    def __init__(self, events: Columns, marker: Array) -> None:
        work = (marker >= 0) & ((events["kind"] <= Kind.MEMSET) | (events["kind"] == Kind.GRAPH))
        self.rows = np.flatnonzero(work)
        if len(run_starts(marker[self.rows])) > np.count_nonzero(np.bincount(marker[self.rows])):
            self.rows = self.rows[np.argsort(marker[self.rows], kind="stable")]  # markers that cross each other
        self.starts = run_starts(marker[self.rows])
        self.lengths = run_lengths(self.starts, len(self.rows))
        self.marker = marker[self.rows[self.starts]]
        self.position = positions(self.starts, len(self.rows)).astype(np.int32)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, dtype=np.int64)

    def each(self, values: Array) -> Array:
        """One value an inference, repeated for each of its rows."""
        return np.repeat(values, self.lengths)

    def sequence(self, *columns: Array) -> Array:
        return self.sum(mix(self.position, *(column[self.rows] for column in columns)))


def measure(events: Columns, markers: Columns, work: Grouped) -> Columns:
    """One row an inference. Adds `inference`, `own_ns` and `gap_ns` to the events. -1 stands for unknown."""
    table = take(markers, work.marker)
    start, end, kind = (events[name][work.rows] for name in ("start", "end", "kind"))
    first, last = np.minimum.reduceat(start, work.starts), np.maximum.reduceat(end, work.starts)
    own, gap = _own_times(work, start, end, first, last)
    del start, end
    for name, values, outside in (
        ("inference", work.each(np.arange(len(first), dtype=np.int32)), -1),
        ("own_ns", own, 0),
        ("gap_ns", gap, 0),
    ):
        events[name] = np.full(len(events["kind"]), outside, values.dtype)
        events[name][work.rows] = values

    device = events["device"][work.rows[work.starts]]
    key = table["key"] if table["key"].all() else np.where(table["key"], table["key"], work.sequence(events["name"]))
    by_time = np.argsort(first, kind="stable")
    engine = np.empty(len(first), np.int64)
    engine[by_time] = number_by_first(mix(table["thread"] & ~THREAD_MASK, device, key)[by_time])[0]
    opaque = work.sum(kind == Kind.GRAPH) > 0
    grids = np.where(events["kind"] == Kind.KERNEL, events["size"], 0)
    inferences: Columns = {
        "inference": np.arange(len(first), dtype=np.int32),
        "engine": engine,
        "source": table["source"],
        "thread": table["thread"],
        "device": device,
        "shape": work.sequence(events["name"], grids),
        "call_ns": table["start"],
        "host_ns": table["end"] - table["start"],
        "start_ns": first,
        "span_ns": last - first,
        "busy_ns": np.where(opaque, -1, work.sum(own)),
        "launches": np.where(opaque, -1, work.lengths),
        "kernels": np.where(opaque, -1, work.sum(kind == Kind.KERNEL)),
    }
    inferences.update(_succession(inferences))
    inferences.update(_transfers(events, inferences, work))
    return inferences


def _own_times(work: Grouped, start: Array, end: Array, first: Array, last: Array) -> tuple[Array, Array]:
    """Own time, and the idle time before each launch. Inferences are laid end to end, so one pass serves all."""
    span = last - first
    shift = work.each(np.cumsum(span) - span - first)
    start, end = start + shift, end + shift
    order = np.argsort(start, kind="stable")
    start, end = start[order], end[order]
    reach = np.concatenate([[0], np.maximum.accumulate(end)[:-1]])[: len(end)]
    own, gap = np.empty_like(start), np.empty_like(start)
    own[order] = (end - np.maximum(start, reach)).clip(0)
    gap[order] = (start - reach).clip(0)
    return own, gap


def _succession(inferences: Columns) -> Columns:
    """Each inference's place among those of its engine on its thread, and the time until the next."""
    order = np.lexsort((inferences["call_ns"], inferences["thread"], inferences["engine"]))
    heads = run_starts(inferences["engine"][order], inferences["thread"][order])
    start = inferences["start_ns"][order]
    period = np.diff(start, append=start[-1:])
    period[heads - 1] = -1
    back = np.argsort(order)
    return {
        "ordinal": positions(heads, len(order))[back],
        "elapsed_ns": (start - np.repeat(start[heads], run_lengths(heads, len(order))))[back],
        "period_ns": period[back],
    }


def _transfers(events: Columns, inferences: Columns, work: Grouped) -> Columns:
    """A transfer belongs to the latest inference begun on its thread or, on a thread with none, in its process."""
    rows = np.flatnonzero((events["kind"] == Kind.TO_DEVICE) | (events["kind"] == Kind.TO_HOST))
    thread, call = events["thread"][rows], events["call"][rows]
    owner = _latest(inferences["thread"], inferences["call_ns"], thread, call)
    helper = ~np.isin(thread, inferences["thread"])
    owner[helper] = _latest(
        inferences["thread"] & ~THREAD_MASK, inferences["call_ns"], thread[helper] & ~THREAD_MASK, call[helper]
    )
    # An engine's last inference has no period. Give it its longest, so that later work is not charged to it.
    longest = np.zeros(len(inferences["engine"]), np.int64)
    np.maximum.at(longest, inferences["engine"], inferences["period_ns"])
    ends = inferences["start_ns"] + np.maximum(longest[inferences["engine"]], 2 * inferences["span_ns"])
    owner[(pick(inferences["period_ns"], owner) < 0) & (call > pick(ends, owner))] = -1
    events["inference"][rows] = owner

    # The GPU's wait across a transfer in mid-inference is the host's work on the data, not the cost of launching.
    rows, owner = rows[owner >= 0], owner[owner >= 0]
    following = np.searchsorted(work.rows, rows)
    inside = (
        pick(events["inference"][work.rows], np.where(following < len(work.rows), following, -1), -1) == owner
    ) & (rows > work.rows[work.starts][owner])
    resumed = work.rows[np.unique(following[inside])]
    events["resumes"] = np.full(len(events["kind"]), -1, np.int32)
    events["resumes"][rows[inside]] = work.rows[following[inside]]
    count = len(inferences["engine"])
    return {
        "transfers": np.bincount(owner, minlength=count),
        "transfer_ns": total_by(owner, count, events["end"][rows] - events["start"][rows]),
        "stall_ns": total_by(events["inference"][resumed], count, events["gap_ns"][resumed]),
    }


def _latest(owners: Array, starts: Array, thread: Array, time: Array) -> Array:
    axis = Axis([owners, thread], [starts, time])
    places = axis.place(owners, starts)
    order = np.argsort(places, kind="stable")
    found = pick(order, np.searchsorted(places[order], axis.place(thread, time), side="right") - 1, -1)
    return np.where(pick(owners, found, -1) == thread, found, -1)
