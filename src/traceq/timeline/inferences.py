"""From located events and markers to inferences, engines, variants and each launch's own time."""

from typing import NamedTuple

import numpy as np

from traceq.records.events import THREAD_MASK, Array, Kind, take
from traceq.timeline.arrays import (
    distinct,
    find_unsorted,
    mix,
    number_by_first,
    pick,
    positions,
    run_lengths,
    run_starts,
    total_by,
)
from traceq.timeline.intervals import Axis
from traceq.timeline.tables import (
    CalledEvents,
    EventTimes,
    Inferences,
    InferenceWork,
    Markers,
    Succession,
    TransferTotals,
)

MIN_LAST_PERIOD = 2  # in spans: how long after its start an engine's last inference still owns transfers


class Grouped:
    """The GPU work that lies in markers: its `rows` of the events, in call order, one stretch an inference."""

    def __init__(self, events: CalledEvents, marker: Array) -> None:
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

    def repeat(self, values: Array) -> Array:
        """One value an inference, repeated for each of its rows."""
        return np.repeat(values, self.lengths)

    def column(self, values: Array, length: int, outside: int) -> Array:
        """One value a row, as a column of all the events."""
        column = np.full(length, outside, values.dtype)
        column[self.rows] = values
        return column

    def sequence(self, *columns: Array) -> Array:
        """A hash, for each inference, of these columns of the events in order."""
        return self.sum(mix(self.position, *(column[self.rows] for column in columns)))


class Waits(NamedTuple):
    """The transfers in mid-inference, and the launch that each holds up, as rows of the events."""

    transfer: Array
    launch: Array


def measure(
    events: CalledEvents, markers: Markers, work: Grouped, missing: Array
) -> tuple[Inferences, EventTimes, Waits]:
    """`missing` is the number of launches that each marker lacks."""
    start, end = events["start"][work.rows], events["end"][work.rows]
    first, last = np.minimum.reduceat(start, work.starts), np.maximum.reduceat(end, work.starts)
    own, gap = _own_times(work, start, end, first, last)
    del start, end
    inferences = _work(events, take(markers, work.marker), work, first, last, own, missing[work.marker])
    succession = _succession(inferences)

    length, count = len(events["kind"]), len(first)
    inference = work.column(work.repeat(inferences["inference"]), length, -1)
    transfers, owner = _owned_transfers(events, inferences, succession["period_ns"])
    inference[transfers] = owner
    times = EventTimes(inference=inference, own_ns=work.column(own, length, 0), gap_ns=work.column(gap, length, 0))

    # The GPU's wait across a transfer in mid-inference is the host's work on the data, not the cost of launching.
    waits = _waits(work, transfers, owner)
    resumed = distinct(waits.launch)
    totals = TransferTotals(
        transfers=np.bincount(owner, minlength=count),
        transfer_ns=total_by(owner, count, events["end"][transfers] - events["start"][transfers]),
        stall_ns=total_by(inference[resumed], count, times["gap_ns"][resumed]),
    )
    return {**inferences, **succession, **totals}, times, waits


def _work(
    events: CalledEvents, markers: Markers, work: Grouped, first: Array, last: Array, own: Array, missing: Array
) -> InferenceWork:
    """`markers`, `first` and `last` are each inference's marker and its times on the GPU; `own` is by row of work."""
    kind = events["kind"][work.rows]
    device = events["device"][work.rows[work.starts]]
    key = markers["key"]
    if not key.all():
        key = np.where(key, key, _sequence_keys(events, markers, work, missing))
    by_time = np.argsort(first, kind="stable")
    engine = np.empty(len(first), np.int64)
    engine[by_time] = number_by_first(mix(markers["thread"] & ~THREAD_MASK, device, key)[by_time])[0]
    opaque = work.sum(kind == Kind.GRAPH) > 0
    grids = np.where(events["kind"] == Kind.KERNEL, events["size"], 0)
    return {
        "inference": np.arange(len(first), dtype=np.int32),
        "engine": engine,
        "source": markers["source"],
        "thread": markers["thread"],
        "device": device,
        "missing": missing,
        "variant": work.sequence(events["name"], grids),
        "call_ns": markers["start"],
        "host_ns": markers["end"] - markers["start"],
        "start_ns": first,
        "span_ns": last - first,
        "busy_ns": np.where(opaque, -1, work.sum(own)),
        "launches": np.where(opaque, -1, work.lengths),
        "kernels": np.where(opaque, -1, work.sum(kind == Kind.KERNEL)),
    }


def _sequence_keys(events: CalledEvents, markers: Markers, work: Grouped, missing: Array) -> Array:
    """A damaged sequence would make an engine of its own. It joins a whole one as long, or else the one before it."""
    keys = work.sequence(events["name"])
    damaged = np.flatnonzero(missing)
    if not len(damaged):
        return keys
    process = markers["thread"] & ~THREAD_MASK
    length = mix(process, work.lengths + missing)
    whole = np.flatnonzero((missing == 0) & (markers["key"] == 0))
    keys[damaged] = length[damaged]
    if len(whole):
        as_long = pick(whole, find_unsorted(length[whole], length[damaged]), -1)
        like = np.where(as_long >= 0, as_long, whole[(np.searchsorted(whole, damaged) - 1).clip(0)])
        keys[damaged] = np.where(process[like] == process[damaged], keys[like], keys[damaged])
    return keys


def _own_times(work: Grouped, start: Array, end: Array, first: Array, last: Array) -> tuple[Array, Array]:
    """Own time, and the idle time before each launch. Inferences are laid end to end, so one pass serves all."""
    span = last - first
    shift = work.repeat(np.cumsum(span) - span - first)
    start, end = start + shift, end + shift
    order = np.argsort(start, kind="stable")
    start, end = start[order], end[order]
    reach = np.concatenate([[0], np.maximum.accumulate(end)[:-1]])[: len(end)]
    own, gap = np.empty_like(start), np.empty_like(start)
    own[order] = (end - np.maximum(start, reach)).clip(0)
    gap[order] = (start - reach).clip(0)
    return own, gap


def _succession(inferences: InferenceWork) -> Succession:
    order = np.lexsort((inferences["call_ns"], inferences["thread"], inferences["engine"]))
    heads = run_starts(inferences["engine"][order], inferences["thread"][order])
    start = inferences["start_ns"][order]
    # A thread that feeds two streams may see its inferences start in another order than it called them.
    by_start = np.lexsort((inferences["start_ns"], inferences["thread"], inferences["engine"]))
    period = np.empty(len(order), np.int64)
    period[by_start] = np.diff(inferences["start_ns"][by_start], append=0)
    period[by_start[heads - 1]] = -1
    back = np.argsort(order)
    return {
        "ordinal": positions(heads, len(order))[back],
        "elapsed_ns": (start - np.repeat(start[heads], run_lengths(heads, len(order))))[back].clip(0),
        "period_ns": period,
    }


def _owned_transfers(events: CalledEvents, inferences: InferenceWork, period: Array) -> tuple[Array, Array]:
    """The rows of the transfers that belong to an inference, and that inference.

    It is the latest one begun on the transfer's thread or, on a thread with none, in its process.
    """
    rows = np.flatnonzero((events["kind"] == Kind.TO_DEVICE) | (events["kind"] == Kind.TO_HOST))
    thread, call = events["thread"][rows], events["call"][rows]
    owner = latest(inferences["thread"], inferences["call_ns"], thread, call)
    helper = ~np.isin(thread, inferences["thread"])
    owner[helper] = latest(
        inferences["thread"] & ~THREAD_MASK, inferences["call_ns"], thread[helper] & ~THREAD_MASK, call[helper]
    )
    # An engine's last inference has no period. Give it its longest, so that later work is not charged to it.
    longest = np.zeros(len(inferences["engine"]), np.int64)
    np.maximum.at(longest, inferences["engine"], period)
    ends = inferences["start_ns"] + np.maximum(longest[inferences["engine"]], MIN_LAST_PERIOD * inferences["span_ns"])
    owner[(pick(period, owner) < 0) & (call > pick(ends, owner))] = -1
    return rows[owner >= 0], owner[owner >= 0]


def gpu_time(inferences: InferenceWork) -> Array:
    """Busy time or, for a replay traced without its nodes, the span."""
    return np.where(inferences["busy_ns"] >= 0, inferences["busy_ns"], inferences["span_ns"])


def _waits(work: Grouped, transfers: Array, owner: Array) -> Waits:
    following = np.searchsorted(work.rows, transfers)
    first = work.starts[owner]
    midway = (transfers > work.rows[first]) & (following >= first) & (following < first + work.lengths[owner])
    return Waits(transfers[midway], work.rows[following[midway]])


def latest(owners: Array, starts: Array, thread: Array, time: Array) -> Array:
    """For each moment, the row of the latest start on its thread that is not after it, or -1."""
    axis = Axis([owners, thread], [starts, time])
    places = axis.place(owners, starts)
    order = np.argsort(places, kind="stable")
    found = pick(order, np.searchsorted(places[order], axis.place(thread, time), side="right") - 1, -1)
    return np.where(pick(owners, found, -1) == thread, found, -1)
