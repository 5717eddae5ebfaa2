"""The table of requests, and the request that each inference, event, range and call belongs to."""

from dataclasses import dataclass

import numpy as np

from traceq.latency.find import Choice, Tie, by_order
from traceq.latency.program_ranges import ProgramRanges
from traceq.records.events import THREAD_MASK, Array, Kind, concat, select, take
from traceq.records.samples import TraceTables
from traceq.timeline.arrays import occurrence, pick
from traceq.timeline.inferences import latest
from traceq.timeline.intervals import enclosing
from traceq.timeline.tables import Spans


class Windows(Spans):
    """One row a request."""

    text: Array  # of its range; 0 if it is an inference
    kind: Array  # requests of one kind compare: the family of its range, or minus one minus its engine
    tie: Array
    open: Array  # its range never closed


class Anchors(Spans):
    """Stretches of a thread's time that are spent on one request."""

    request: Array


@dataclass(frozen=True)
class Members:
    """Each of the arrays holds a row of `windows`, or -1."""

    windows: Windows
    anchors: Anchors
    of_inference: Array
    of_event: Array
    of_range: Array

    def at(self, thread: Array, time: Array) -> Array:
        return _at(self.anchors, thread, time)


def markers_of(trace: TraceTables) -> Spans:
    table = trace.inferences
    return {"thread": table["thread"], "start": table["call_ns"], "end": table["call_ns"] + table["host_ns"]}


def gather(trace: TraceTables, ranges: ProgramRanges, choices: list[Choice]) -> Members:
    markers, fed = markers_of(trace), _inference_fed(trace)
    around_inferences = _around_inferences(trace, markers, fed)
    of_inference, of_range = np.full(len(markers["start"]), -1), np.full(len(ranges["start"]), -1)
    tables: list[Windows] = []
    anchors: list[Anchors] = []
    for choice in choices:
        first = sum(len(table["start"]) for table in tables)
        if choice.tie == Tie.INFERENCE:
            windows = take(around_inferences, choice.inferences)
            of_inference[choice.inferences] = first + np.arange(len(choice.inferences))
        else:
            windows = _of_ranges(take(ranges, choice.ranges), choice.tie)
        tables.append(windows)
        if choice.tie in (Tie.THREAD, Tie.INFERENCE):
            anchors.append(_anchors(windows, first + np.arange(len(windows["start"]))))
        elif choice.tie == Tie.ORDER:
            stages = np.flatnonzero((ranges["thread"] & ~THREAD_MASK) == (windows["thread"][0] & ~THREAD_MASK))
            stages = np.setdiff1d(stages, choice.ranges)
            for owners, spans, rows, kind in (
                (of_range, ranges, stages, ranges["name"]),
                (of_inference, markers, choice.inferences, trace.inferences["engine"]),
            ):
                request = by_order(windows, spans["start"][rows], kind[rows])
                paired = rows[request >= 0]
                owners[paired] = first + request[request >= 0]
                anchors.append(_anchors(take(spans, paired), owners[paired]))
    held = concat([_anchors(take(markers, slice(0)), np.zeros(0, np.int64)), *anchors])
    of_event = pick(of_inference, fed, -1)  # so far, only where the thread does not tell
    of_event = np.where(of_event >= 0, of_event, _at(held, trace.events["thread"], trace.events["call"]))
    of_inference = np.where(of_inference >= 0, of_inference, _at(held, markers["thread"], markers["start"]))
    of_range = np.where(of_range >= 0, of_range, _at(held, ranges["thread"], ranges["start"]))
    for choice in choices:
        of_range[choice.ranges] = -1
    return Members(concat(tables), held, of_inference, of_event, of_range)


def _at(anchors: Anchors, thread: Array, time: Array) -> Array:
    return pick(anchors["request"], enclosing(anchors, thread, time), -1)


def _anchors(spans: Spans, request: Array) -> Anchors:
    return {**select(Spans, spans), "request": request}


def _of_ranges(ranges: ProgramRanges, tie: Tie) -> Windows:
    ties = np.full(len(ranges["start"]), tie)
    return {
        **select(Spans, ranges),
        "text": ranges["text"],
        "kind": ranges["family"],
        "tie": ties,
        "open": ranges["open"],
    }


def _inference_fed(trace: TraceTables) -> Array:
    """Each event's inference. The timeline gives an upload to the one before it, and it is the next one's input."""
    events, table = trace.events, trace.inferences
    fed = events["inference"].copy()
    uploads = np.flatnonzero(events["kind"] == Kind.TO_DEVICE)
    ends = table["call_ns"] + table["host_ns"]
    uploads = uploads[(fed[uploads] < 0) | (events["call"][uploads] > pick(ends, fed[uploads]))]
    thread, call = events["thread"][uploads], events["call"][uploads]
    following = latest(table["thread"], -table["call_ns"], thread, -call)
    helper = ~np.isin(thread, table["thread"])
    following[helper] = latest(
        table["thread"] & ~THREAD_MASK, -table["call_ns"], thread[helper] & ~THREAD_MASK, -call[helper]
    )
    # Before an engine's first inference come its weights.
    order = np.argsort(table["call_ns"], kind="stable")
    firsts = order[occurrence(table["engine"][order]) == 0]
    fed[uploads] = np.where(np.isin(following, firsts), -1, following)
    return fed


def _around_inferences(trace: TraceTables, markers: Spans, fed: Array) -> Windows:
    """From an inference's first transfer or call to the end of its last."""
    events, table = trace.events, trace.inferences
    start, end = markers["start"].copy(), np.maximum(markers["end"], table["start_ns"] + table["span_ns"])
    transfers = np.flatnonzero(np.isin(events["kind"], (Kind.TO_DEVICE, Kind.TO_HOST)) & (fed >= 0))
    np.minimum.at(start, fed[transfers], events["call"][transfers])
    np.maximum.at(end, fed[transfers], events["end"][transfers])
    count = len(start)
    return {
        "thread": markers["thread"],
        "start": np.minimum(start, table["start_ns"]),
        "end": end,
        "text": np.zeros(count, np.int32),
        "kind": -1 - table["engine"],
        "tie": np.full(count, Tie.INFERENCE),
        "open": np.zeros(count, bool),
    }
