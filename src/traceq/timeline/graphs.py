"""CUDA graphs: a replay has no ranges of its own, so it is traced back to the enqueue that captured it."""

import numpy as np

from traceq.records.events import THREAD_MASK, Array, Creations, Kind, take
from traceq.timeline import markers
from traceq.timeline.arrays import distinct, find, mix, pick, replaced, run_lengths, run_starts, total_by
from traceq.timeline.markers import Source
from traceq.timeline.tables import CalledEvents, LaunchIds, Markers

MAX_CLONES = 64  # bounds the walk if a damaged file makes a node its own ancestor


def origins(creations: Creations, thread: Array, ids: Array) -> Array:
    """The row at which each graph or node was first made, through any instantiation and clones; -1 if none."""
    process = creations["thread"] & ~THREAD_MASK
    keys = mix(process, creations["id"])
    # An instantiated node has two rows, and only one of them names its original.
    order = np.lexsort((creations["time"], creations["original"] == 0, keys))
    parent = pick(order, find(keys[order], mix(process, creations["original"])), -1)
    root = np.where((creations["original"] != 0) & (parent >= 0), parent, np.arange(len(keys)))
    for _ in range(MAX_CLONES.bit_length()):
        root = root[root]
    return pick(root[order], find(keys[order], mix(thread & ~THREAD_MASK, ids)), -1)


def replays(
    events: CalledEvents, ids: LaunchIds, marker: Array, enqueues: Markers, graphs: Creations, captured_in: Array
) -> tuple[Markers, Array]:
    """A marker for each graph launch in no enqueue or run, numbered after those. Also gives each event's marker."""
    rows = np.flatnonzero((marker < 0) & ((ids["graph"] != 0) | (events["kind"] == Kind.GRAPH)))
    starts = run_starts(events["thread"][rows], ids["correlation"][rows])
    replay = np.repeat(np.arange(len(starts)), run_lengths(starts, len(rows)))
    first = take(events, rows[starts])

    # A graph may hold several enqueues; one that holds a single enqueue gets exactly that engine's key.
    known = captured_in[rows] >= 0
    owner, key = replay[known], enqueues["key"][captured_in[rows][known]]
    changes = run_starts(owner, key)
    keys = total_by(owner[changes], len(starts), key[changes])

    whole = np.flatnonzero(first["kind"] == Kind.GRAPH)
    graph_ids = ids["graph"][rows[starts][whole]]
    keys[whole] = _keys_of_whole_graphs(take(first, whole), graph_ids, marker, enqueues, graphs)
    marker = replaced(marker, rows, replay + len(enqueues["key"]))
    return markers.make(Source.REPLAY, first["thread"], first["call"], first["call"] + first["call_ns"], keys), marker


def _keys_of_whole_graphs(
    launches: CalledEvents, graph_ids: Array, used: Array, enqueues: Markers, graphs: Creations
) -> Array:
    """A capturing enqueue launches nothing, and lies next to the graph's creation on its thread."""
    keys = mix(graph_ids)
    if not len(keys):
        return keys
    idle = enqueues["key"] != 0
    idle[used[used >= 0]] = False
    captures = take(enqueues, idle)
    graph = mix(launches["thread"] & ~THREAD_MASK, graph_ids)
    _, examples, inverse = np.unique(graph, return_index=True, return_inverse=True)
    created = origins(graphs, launches["thread"][examples], graph_ids[examples])
    found = keys[examples]
    for index, (example, row) in enumerate(zip(examples, created, strict=True)):
        before = captures["start"] <= launches["call"][example]
        if row >= 0:
            near = take(captures, before & (captures["thread"] == graphs["thread"][row]))
            if len(near["key"]):
                time = graphs["time"][row]
                found[index] = near["key"][np.maximum(near["start"] - time, time - near["end"]).argmin()]
        else:
            same_process = (captures["thread"] ^ launches["thread"][example]) & ~THREAD_MASK == 0
            if len(only := distinct(captures["key"][before & same_process])) == 1:
                found[index] = only[0]
    return found[inverse]
