"""Launches that should have run and that the trace lacks: calls with no GPU work, and nodes that a replay skips."""

import numpy as np

from traceq.records.events import THREAD_MASK, Array, Calls, CaptureCalls, Kind, Trace, concat, take
from traceq.timeline import graphs
from traceq.timeline.arrays import distinct, find, mix, pick, run_starts
from traceq.timeline.intervals import enclosing
from traceq.timeline.tables import CalledEvents, LaunchIds, Moments, Spans

NODE_BITS = 32  # a node's id is its graph's, with its own number in these low bits


def launches(trace: Trace, events: CalledEvents, ids: LaunchIds, answered: Array) -> Moments:
    """One row a missing launch, at its call. `answered` says which of the trace's calls have an event."""
    calls = take(trace.calls, np.flatnonzero(trace.calls["launches"] & ~answered))
    captured = _under_capture(calls, trace.captures)
    lost: Moments = {"thread": calls["thread"][~captured], "time": calls["start"][~captured]}
    return concat([lost, _skipped_nodes(trace, events, ids, take(calls, captured))])


def _under_capture(calls: Calls, captures: CaptureCalls) -> Array:
    """Any thread of the process may launch into a stream that is being captured."""
    captures = take(captures, np.lexsort((captures["time"], captures["thread"] & ~THREAD_MASK)))
    process = captures["thread"] & ~THREAD_MASK
    inside = np.zeros(len(calls["start"]), bool)
    for owner in distinct(process):
        own, rows = take(captures, process == owner), calls["thread"] & ~THREAD_MASK == owner
        depth = np.append(0, np.cumsum(np.where(own["begins"], 1, -1)))
        depth -= depth.min()  # the trace may start during a capture
        inside[rows] = depth[np.searchsorted(own["time"], calls["start"][rows])] > 0
    return inside


def _skipped_nodes(trace: Trace, events: CalledEvents, ids: LaunchIds, captured: Calls) -> Moments:
    """A graph runs all its nodes: those that any replay shows, and those that a kernel's launch was captured as."""
    rows = np.flatnonzero((ids["graph"] >> NODE_BITS != 0) & (events["kind"] <= Kind.MEMSET))
    thread, node = events["thread"][rows], ids["graph"][rows]
    if not len(rows):
        return {"thread": thread, "time": node}
    process = thread & ~THREAD_MASK
    graph = mix(process, node >> NODE_BITS)
    _, first, shown = np.unique(mix(graph, ids["correlation"][rows]), return_index=True, return_counts=True)

    made = trace.graph_nodes
    origin = take(made, graphs.origins(made, made["thread"], made["id"]))
    spans = Spans(thread=captured["thread"], start=captured["start"], end=captured["start"] + captured["duration"])
    kernels = take(made, enclosing(spans, origin["thread"], origin["time"]) >= 0)
    process, node = np.append(process, kernels["thread"] & ~THREAD_MASK), np.append(node, kernels["id"])
    _, nodes = np.unique(mix(process, node), return_index=True)
    known, sizes = np.unique(mix(process[nodes], node[nodes] >> NODE_BITS), return_counts=True)
    skipped = (pick(sizes, find(known, graph[first])) - shown).clip(0)

    # The end of the capture cuts a thread's last replay. Its start cuts one that was called before it.
    # That excuses them only if no other replay is short.
    order = np.lexsort((events["start"][rows[first]], thread[first]))
    replays = take(events, rows[first][order])
    heads = run_starts(replays["thread"])
    skipped = skipped[order]
    edges = np.append(heads - 1, heads[replays["call_ns"][heads] < 0])
    if not np.delete(skipped, edges).any():
        skipped[edges] = 0
    return {"thread": np.repeat(replays["thread"], skipped), "time": np.repeat(replays["call"], skipped)}
