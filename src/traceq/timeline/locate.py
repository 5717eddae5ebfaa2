"""Ties each GPU event to its API call, and through that call's thread and time to its ranges and its marker."""

import numpy as np

from traceq.records.events import THREAD_MASK, Array, Columns, Kind, Trace, concat, empty, take
from traceq.timeline import cycles, graphs, markers, truncation
from traceq.timeline.arrays import distinct, find, mix, pick, run_starts, runs_of, spread
from traceq.timeline.intervals import Axis, Intervals
from traceq.timeline.markers import MARKERS, Source
from traceq.timeline.ranges import Ranges


def locate(trace: Trace) -> tuple[Columns, Columns, Columns]:
    """The events in call order, their markers, and the program's own ranges. Uses up the trace, to save memory."""
    events = trace.events
    _join_calls(events, trace.calls)
    trace.calls.clear()
    nodes, table = trace.graph_nodes, trace.ranges
    axis = Axis(
        [events["thread"], table["thread"], nodes["thread"]],
        [events["call"], table["start"], table["end"], nodes["time"]],
    )
    ranges = Ranges(trace, axis)
    captured = _sort_by_call(events, nodes, axis)
    called = axis.place(events["thread"], events["call"])
    labelled = np.where(captured >= 0, captured, called)
    events.update(ranges.labels(labelled))

    found, lookup = ranges.markers()
    events["marker"] = lookup.around(called).astype(np.int32)
    captured_in = lookup.around(captured) if (captured >= 0).any() else captured
    replays = graphs.mark_replays(events, found, trace.graphs, captured_in)
    own_ranges = {name: table[name][ranges.own_rows] for name in ("thread", "start", "end", "text")}
    del ranges, lookup, captured, captured_in, called
    table.clear()

    _label_by_own_ranges(events, own_ranges, axis, labelled)
    found = concat([found, replays])
    truncation.unmark(events, found["key"])
    found = concat([found, *_unmarked(events, len(found["key"]))])
    del events["correlation"], events["graph"]
    return events, found, own_ranges


def _join_calls(events: Columns, calls: Columns) -> None:
    """Correlation ids are unique only within a process. An event with no call goes on its process's thread 0."""
    process = events.pop("process")
    processes = distinct(np.concatenate([distinct(process), distinct(calls["thread"]) & ~THREAD_MASK]))
    keys, wanted = calls["correlation"].astype(np.int64), events["correlation"].astype(np.int64)
    if len(processes) > 1:
        keys |= np.searchsorted(processes, calls["thread"] & ~THREAD_MASK) << 32
        wanted |= np.searchsorted(processes, process) << 32
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        row = pick(order, find(keys[order], wanted), -1)
    else:
        row = find(keys, wanted)
    events["thread"] = np.where(row >= 0, pick(calls["thread"], row), process)
    events["call"] = np.where(row >= 0, pick(calls["start"], row), events["start"])
    events["call_ns"] = pick(calls["duration"], row, -1)


def _sort_by_call(events: Columns, nodes: Columns, axis: Axis) -> Array:
    """Sort in place. Gives the place where each event's graph node was captured, or -1."""
    called = axis.place(events["thread"], events["call"])
    captured = np.full(len(called), -1)
    replayed = np.flatnonzero((events["graph"] != 0) & (events["kind"] != Kind.GRAPH))
    if len(replayed):
        origin = graphs.origins(nodes, events["thread"][replayed], events["graph"][replayed])
        captured[replayed] = pick(axis.place(nodes["thread"], nodes["time"]), origin, -1)
        # The nodes of a replay share one call, and streams may reorder them: keep the order of their capture.
        lost = replayed[events["call_ns"][replayed] < 0]
        _, first, replay = np.unique(mix(events["thread"][lost], events["correlation"][lost]), True, True)
        called[lost], events["call"][lost] = called[lost[first]][replay], events["call"][lost[first]][replay]
        order = np.lexsort((events["graph"], captured, called))
    else:
        order = np.argsort(called, kind="stable")
    for name in events:
        events[name] = events[name][order]
    return captured[order]


def _label_by_own_ranges(events: Columns, own_ranges: Columns, axis: Axis, places: Array) -> None:
    """In a process where no runtime names its layers, the program's innermost ranges stand for them."""
    events["own_range"] = np.zeros(len(places), np.int8)
    if not len(own_ranges["text"]):
        return
    process = events["thread"] & ~THREAD_MASK
    rows = np.flatnonzero(find(distinct(process[events["scope"] >= 0]), process) < 0)
    scope = Intervals(axis, own_ranges, np.arange(len(own_ranges["text"]))).around(places[rows])
    events["layer"][rows], events["scope"][rows] = pick(own_ranges["text"], scope), scope
    events["own_range"][rows] = scope >= 0


def _unmarked(events: Columns, count: int) -> list[Columns]:
    """Markers for the processes that have none. Elsewhere, what lies outside is the builder's or the program's."""
    marked = distinct(events["thread"][events["marker"] >= 0] & ~THREAD_MASK)
    with_calls = distinct(events["thread"][events["call_ns"] >= 0]) & ~THREAD_MASK
    found = [empty(MARKERS)]
    for head, end in runs_of(events["thread"]):
        process = events["thread"][head] & ~THREAD_MASK
        if process in marked or (events["call_ns"][head] < 0 and process in with_calls):
            continue  # launches whose calls were cut from the trace have no known order
        thread = {name: values[head:end] for name, values in events.items()}
        source, stretches = Source.CYCLE, cycles.find(thread)
        if not stretches and _is_single_pass(thread):
            source, stretches = Source.PASS, [(np.array([0]), np.array([end - head - 1]))]
        for first, last in stretches:
            lengths = last - first + 1
            thread["marker"][spread(first, lengths)] = np.repeat(np.arange(len(first)) + count, lengths)
            count += len(first)
            kernels = thread["name"][first[-1] : last[-1] + 1][thread["kind"][first[-1] : last[-1] + 1] == Kind.KERNEL]
            key = int(mix(kernels, np.arange(len(kernels))).sum())
            ends = thread["call"][last] + thread["call_ns"][last].clip(0)
            found.append(markers.make(source, thread["thread"][first], thread["call"][first], ends, key))
    return found


def _is_single_pass(thread: Columns) -> bool:
    launches = take(thread, thread["kind"] <= Kind.MEMSET)
    layers = launches["layer"][run_starts(launches["scope"])]
    return len(layers) > 0 and bool(layers.all()) and len(distinct(layers)) == len(layers)
