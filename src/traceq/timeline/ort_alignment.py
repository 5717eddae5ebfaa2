"""ONNX Runtime's profile as the markers and labels of a trace.

The two have different clocks, which are aligned first.
"""

from dataclasses import replace

import numpy as np

from traceq.records.events import (
    CALLS,
    COPY_NAMES,
    EVENTS,
    RANGES,
    THREAD_BITS,
    THREAD_MASK,
    Array,
    Columns,
    Kind,
    Strings,
    Trace,
    empty,
)
from traceq.records.facts import OrtEvent, OrtProfile
from traceq.timeline import markers
from traceq.timeline.arrays import distinct, mix, pick, positions, run_starts, spread
from traceq.timeline.build import Timeline, regroup
from traceq.timeline.intervals import Axis, Intervals
from traceq.timeline.markers import Source

TICK = 1000  # the profile's times are cut to whole microseconds
LONG_NODE = 2_000_000  # a first run's nodes last so long that any offset fits them, so they do not vote
MAX_VOTES = 4_000_000
CHUNK = 1000  # launches between refits
DRIFT = 100_000
MIN_PLACED = 0.995


class Unaligned(Exception):
    """The profile is not of this trace's run; the message says how that shows."""


def _columns(events: list[OrtEvent], process: int) -> Columns:
    return {
        "thread": np.array([event.thread for event in events], np.int64) | process,
        "start": np.array([event.start for event in events], np.int64),
        "end": np.array([event.end for event in events], np.int64) + TICK,
    }


def label(timeline: Timeline, profile: OrtProfile) -> Timeline:
    events = timeline.events
    threads = distinct(events["thread"])
    processes = distinct(threads[(threads >> THREAD_BITS) & THREAD_MASK == profile.pid] & ~THREAD_MASK)
    if not len(processes):
        raise Unaligned(f"it is of process {profile.pid}, which the trace does not hold")
    nodes, runs = _columns(profile.nodes, int(processes[0])), _columns(profile.runs, int(processes[0]))
    rows = np.flatnonzero(np.isin(events["thread"], distinct(nodes["thread"])) & (events["call_ns"] >= 0))
    if not len(rows):
        raise Unaligned("its threads launch nothing in the trace")
    rows = rows[np.argsort(events["call"][rows], kind="stable")]
    calls = {name: events[name][rows] for name in ("thread", "call", "call_ns", "kind", "name")}
    times, node, run = _best_fit(calls, nodes, runs)

    strings = Strings(timeline.strings)
    names = np.array([strings.add(event.name) for event in profile.nodes], np.int32)
    labelled = {name: events[name].copy() for name in ("layer", "scope", "own_range")}
    free = (node >= 0) & ((events["layer"][rows] == 0) | (events["own_range"][rows] > 0))  # TensorRT's layers say more
    labelled["layer"][rows[free]], labelled["scope"][rows[free]] = names[node[free]], node[free]
    labelled["own_range"][rows[free]] = 0

    # Runs replace the inferences that they overlap; other processes and sessions keep theirs.
    old, count = timeline.inferences, len(timeline.inferences["engine"])
    replaced = np.isin(events["inference"], distinct(events["inference"][rows[run >= 0]]))
    marker = np.where(replaced, -1, events["inference"])
    marker[rows[run >= 0]] = count + run[run >= 0]
    shift = np.interp(runs["start"], np.sort(times), (calls["call"] - times).astype(float)).astype(np.int64)
    new = markers.make(Source.RUN, runs["thread"], runs["start"] + shift, runs["end"] + shift, 1)
    kept = {
        "source": old["source"],
        "thread": old["thread"],
        "start": old["call_ns"],
        "end": old["call_ns"] + old["host_ns"],
        "key": old["engine"] + 2,
    }
    found = {name: np.concatenate([kept[name], new[name]]) for name in new}
    timeline = replace(timeline, events={**events, **labelled}, strings=strings.values())
    return regroup(timeline, found, marker, np.zeros(len(marker), np.int8))


def _best_fit(calls: Columns, nodes: Columns, runs: Columns) -> tuple[Array, Array, Array]:
    """Each call's time on the profile's clock, its node and its run. Either file may cover more than the other."""
    short = nodes["end"] - nodes["start"] < LONG_NODE
    voters = {name: values[short if short.any() else slice(None)] for name, values in nodes.items()}
    count = len(calls["call"])
    sample = int(np.clip(MAX_VOTES // len(voters["start"]), 32, CHUNK))
    launches = calls["kind"] == Kind.KERNEL
    best = 0.0
    for first in dict.fromkeys(max(0, at) for at in (count - sample, (count - sample) // 2, count // 10)):
        offset = _vote(calls, slice(first, first + sample), voters, None)
        times = calls["call"] - _follow_drift(calls, voters, first // CHUNK, offset)
        axis = Axis(
            [calls["thread"], nodes["thread"], runs["thread"]],
            [times, nodes["start"], nodes["end"], runs["start"], runs["end"]],
        )
        places = axis.place(calls["thread"], times + np.minimum(calls["call_ns"], 2 * TICK) // 2 + TICK // 2)
        node, run = (Intervals(axis, each, np.arange(len(each["start"]))).around(places) for each in (nodes, runs))
        # Runs on other threads hold no calls of this one, so look for nodes between the first run and the last.
        judged = launches & (times >= runs["start"].min()) & (times <= runs["end"].max())
        placed = float(np.mean(node[judged & (run >= 0)] >= 0)) if (judged & (run >= 0)).any() else 0.0
        if placed >= MIN_PLACED and _runs_agree(
            calls["name"][launches], node[launches], run[launches], nodes, runs, axis
        ):
            return times, node, run
        best = max(best, float(np.mean(node[judged] >= 0)) if judged.any() else 0.0)
    raise Unaligned(
        f"at the best clock offset {best:.0%} of the launches fall within its nodes, and its runs do not map alike"
    )


def _vote(calls: Columns, rows: slice, nodes: Columns, near: int | None) -> int:
    """Each pair of a call and a node votes for the offsets that put the one inside the other.

    The deepest overlap wins.
    """
    start, end = calls["call"][rows], calls["call"][rows] + calls["call_ns"][rows]
    first, last = np.zeros(len(start), np.int64), np.full(len(start), len(nodes["start"]))
    if near is not None:
        first = np.searchsorted(np.maximum.accumulate(nodes["end"]), start - near - DRIFT)
        last = np.maximum(np.searchsorted(nodes["start"], start - near + DRIFT), first)
    call, node = np.repeat(np.arange(len(start)), last - first), spread(first, last - first)
    low, high = end[call] - nodes["end"][node], start[call] - nodes["start"][node]
    valid = (low <= high) & (calls["thread"][rows][call] == nodes["thread"][node])
    if not valid.any():
        return near or 0
    low, high = np.sort(low[valid]), np.sort(high[valid])
    closed = np.searchsorted(high, low)
    deepest = int((np.arange(len(low)) - closed).argmax())
    return int(low[deepest] + high[closed[deepest]]) // 2


def _follow_drift(calls: Columns, nodes: Columns, anchor: int, offset: int) -> Array:
    """The offset for each call, refitted chunk by chunk outwards from the one where it is known."""
    chunks = -(-len(calls["call"]) // CHUNK)
    offsets = np.full(chunks, offset)
    for direction in (range(anchor, chunks), range(anchor - 1, -1, -1)) if chunks > 2 else ():
        near = offset
        for chunk in direction:
            low, high = np.searchsorted(
                nodes["start"],
                calls["call"][chunk * CHUNK : (chunk + 1) * CHUNK][[0, -1]] - near + [-2 * LONG_NODE, DRIFT],
            )
            nearby = {name: values[low:high] for name, values in nodes.items()}
            near = offsets[chunk] = _vote(calls, slice(chunk * CHUNK, (chunk + 1) * CHUNK), nearby, near)
    return np.repeat(offsets, CHUNK)[: len(calls["call"])]


def _runs_agree(names: Array, node: Array, run: Array, nodes: Columns, runs: Columns, axis: Axis) -> bool:
    """Runs that launch the same kernels must give them to the same nodes, and no run amid the others may be empty."""
    order = np.flatnonzero(run >= 0)
    order = order[np.argsort(run[order], kind="stable")]
    names, node, run = names[order], node[order], run[order]
    starts = run_starts(run)
    if len(starts) < run[-1] - run[0] + 1:
        return False
    places = axis.place(nodes["thread"], nodes["start"])
    by_place = np.argsort(places, kind="stable")
    first_node = np.searchsorted(places[by_place], axis.place(runs["thread"], runs["start"]))
    position = positions(starts, len(run))
    kernels = np.add.reduceat(mix(position, names), starts)
    mapping = np.add.reduceat(mix(position, names, pick(np.argsort(by_place), node) - first_node[run]), starts)
    return len(distinct(mapping)) - len(distinct(kernels)) <= len(starts) // 20 and (
        len(starts) < 4 or len(distinct(kernels)) < len(starts)
    )


def as_trace(profile: OrtProfile) -> Trace:
    """A build with CUDA profiling records its kernels, and names the node of each: enough for a trace of its own."""
    strings, process = Strings(), profile.pid << THREAD_BITS
    ranges = empty(RANGES, len(profile.runs) + len(profile.nodes))
    ranges.update(_columns(profile.runs + profile.nodes, process))
    ranges["end"] -= TICK
    texts = ["Batch- Forward"] * len(profile.runs) + [
        f"{node.op_type or 'Op'}.0({node.name})" for node in profile.nodes
    ]
    ranges["text"][:] = [strings.add(text) for text in texts]

    instances: dict[str, list[OrtEvent]] = {}
    for node in profile.nodes:
        instances.setdefault(node.name, []).append(node)
    began = {name: np.array([node.start for node in each]) for name, each in instances.items()}
    events, calls = empty(EVENTS, len(profile.kernels)), empty(CALLS, len(profile.kernels))
    events["process"][:], calls["thread"][:] = process, process
    events["correlation"][:] = calls["correlation"][:] = np.arange(1, len(profile.kernels) + 1)
    for row, kernel in enumerate(profile.kernels):
        kind = _kind(kernel.name)
        events["kind"][row], events["name"][row] = kind, strings.add(COPY_NAMES.get(kind, kernel.name))
        events["start"][row], events["end"][row] = kernel.start, kernel.end
        if kernel.op_type in instances:
            node = instances[kernel.op_type][
                max(0, int(np.searchsorted(began[kernel.op_type], kernel.start + TICK, "right")) - 1)
            ]
            calls["start"][row], calls["thread"][row] = (node.start + node.end) // 2, process | node.thread
    return Trace(events, strings.values(), calls, ranges)


def _kind(name: str) -> Kind:
    if name.startswith("Memcpy"):
        return Kind.TO_DEVICE if "HostToDevice" in name else Kind.TO_HOST if "DeviceToHost" in name else Kind.MEMCPY
    return Kind.MEMSET if name.startswith("Memset") else Kind.KERNEL
