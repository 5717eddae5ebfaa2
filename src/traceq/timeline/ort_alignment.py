"""ONNX Runtime's profile as the markers and labels of a trace.

The two have different clocks, which are aligned first.
"""

from typing import TypedDict

import numpy as np

from traceq.records.events import (
    COPY_NAMES,
    THREAD_BITS,
    THREAD_MASK,
    Array,
    Calls,
    GpuEvents,
    Kind,
    NvtxRanges,
    Strings,
    Trace,
    concat,
    empty,
    select,
    take,
)
from traceq.records.facts import OrtEvent, OrtProfile
from traceq.runtimes.ranges import ORT_NODE_TEXT, ORT_RUN_TEXT
from traceq.timeline import markers
from traceq.timeline.arrays import distinct, mix, pick, positions, replaced, run_starts, spread
from traceq.timeline.build import Timeline, assemble
from traceq.timeline.intervals import Axis, Intervals, enclosing
from traceq.timeline.locate import Located
from traceq.timeline.markers import Source
from traceq.timeline.tables import LocatedEvents, Markers, Spans

TICK = 1000  # the profile's times are cut to whole microseconds
LONG_NODE = 2_000_000  # a first run's nodes last so long that any offset fits them, so they do not vote
MAX_VOTES = 4_000_000  # pairs of a call and a node, in the search for the first offset
MIN_SAMPLE = 32  # calls in that search, however many nodes there are
CHUNK = 1000  # launches between refits
MIN_CHUNKS = 3  # with fewer, the clocks have no time to drift
DRIFT = 100_000  # how far the offset may move from one chunk to the next
MIN_PLACED = 0.995  # of the launches within runs, those that must fall within a node
RUNS_PER_MISFIT = 20  # one run in this many may give its kernels to other nodes than its like do
RUNS_TO_REPEAT = 4  # among this many runs, two must launch the same kernels
RUN_KEY = 1  # the marker key of the profile's runs; the engines that the trace had take those after it


class Unaligned(Exception):
    """The profile is not of this trace's run; the message says how that shows."""


class Launches(TypedDict):
    """The columns of the events that alignment needs, in order of time."""

    thread: Array
    call: Array
    call_ns: Array
    kind: Array
    name: Array


def _spans(events: list[OrtEvent], process: int) -> Spans:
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
    nodes, runs = _spans(profile.nodes, int(processes[0])), _spans(profile.runs, int(processes[0]))
    in_replay = (events["capture"] >= 0) | pick(timeline.inferences["source"] == Source.REPLAY, events["inference"])
    in_replay |= events["kind"] == Kind.GRAPH
    # TensorRT's provider replays a graph within a node. In ONNX Runtime's own graph mode a replay is in none.
    if not in_replay.any() or _hold_nodes(runs, nodes).all():
        try:
            return _labelled(timeline, profile, nodes, runs, np.zeros(len(in_replay), bool))
        except Unaligned:
            if not in_replay.any():
                raise
    return _labelled(timeline, profile, nodes, runs, in_replay)


def _hold_nodes(runs: Spans, nodes: Spans) -> Array:
    held: Array = np.searchsorted(nodes["start"], runs["end"] - TICK) > np.searchsorted(nodes["start"], runs["start"])
    return held


def _calls(timeline: Timeline, threads: Array, in_replay: Array) -> tuple[Launches, Array]:
    """The calls that the profile's nodes made, and each event's row of them or -1.

    A node of a graph was called for once, when it was captured, and all its replays share that call.
    """
    events, captures = timeline.events, timeline.captures
    eager = np.flatnonzero(~in_replay & np.isin(events["thread"], threads) & (events["call_ns"] >= 0))
    replayed = np.flatnonzero(in_replay & np.isin(pick(captures["thread"], events["capture"], -1), threads))
    made, first, which = np.unique(events["capture"][replayed], return_index=True, return_inverse=True)
    captured: Launches = {
        **take(select(Launches, events), replayed[first]),
        "thread": captures["thread"][made],
        "call": captures["time"][made],
        "call_ns": np.zeros(len(made), events["call_ns"].dtype),
    }
    calls = concat([take(select(Launches, events), eager), captured])
    order = np.argsort(calls["call"], kind="stable")
    rank = np.argsort(order)
    call = np.full(len(in_replay), -1)
    call[eager], call[replayed] = rank[: len(eager)], rank[len(eager) + which]
    return take(calls, order), call


def _labelled(timeline: Timeline, profile: OrtProfile, nodes: Spans, runs: Spans, in_replay: Array) -> Timeline:
    events, old = timeline.events, timeline.inferences
    calls, call = _calls(timeline, distinct(nodes["thread"]), in_replay)
    if not len(calls["call"]) and in_replay.any():
        raise Unaligned("the trace holds only replays of a CUDA graph, and not the first Run, which captured it")
    if not len(calls["call"]):
        raise Unaligned("its threads launch nothing in the trace")
    # A graph traced whole shows nothing of the run that captured it.
    may_be_idle = ~_hold_nodes(runs, nodes) if in_replay.any() else np.zeros(len(runs["start"]), bool)
    if (in_replay & (events["capture"] < 0)).any():
        may_be_idle |= np.append(may_be_idle[1:], True)
    times, node, run = _best_fit(calls, nodes, runs, may_be_idle)
    node, run = pick(node, call, -1), pick(run, call, -1)

    strings = Strings(timeline.strings)
    names = np.array([strings.add(event.name) for event in profile.nodes], np.int32)
    free = np.flatnonzero((node >= 0) & ((events["layer"] == 0) | (events["own_range"] > 0)))  # TensorRT's say more
    labelled: LocatedEvents = {
        **select(LocatedEvents, events),
        "layer": replaced(events["layer"], free, names[node[free]]),
        "scope": replaced(events["scope"], free, node[free]),
        "own_range": replaced(events["own_range"], free, 0),
    }

    # Runs replace the inferences that they overlap; other processes and sessions keep theirs.
    in_run = (run >= 0) & ~in_replay
    overlapped = np.isin(events["inference"], distinct(events["inference"][in_run])) & ~in_replay
    marker = np.where(overlapped, -1, events["inference"])
    marker[in_run] = len(old["engine"]) + run[in_run]
    shift = np.interp(runs["start"], np.sort(times), (calls["call"] - times).astype(float)).astype(np.int64)
    new = markers.make(Source.RUN, runs["thread"], runs["start"] + shift, runs["end"] + shift, RUN_KEY)
    of_session = np.zeros(len(old["engine"]), bool)
    if in_replay.any():
        of_session = _replays_of_session(timeline, new, in_replay, node >= 0)
    kept: Markers = {
        "source": old["source"],
        "thread": old["thread"],
        "start": old["call_ns"],
        "end": old["call_ns"] + old["host_ns"],
        "key": np.where(of_session, RUN_KEY, old["engine"] + RUN_KEY + 1),
    }
    located = Located(
        labelled, concat([kept, new]), marker, timeline.own_ranges, timeline.unanswered, timeline.captures
    )
    return assemble(located, strings.values(), timeline)


def _replays_of_session(timeline: Timeline, runs: Markers, in_replay: Array, in_node: Array) -> Array:
    """The inferences that replay a graph which its nodes made or, with no capture to go by, which its runs launch."""
    old, events = timeline.inferences, timeline.events
    rows = np.arange(len(old["engine"]))
    is_replay = np.isin(rows, events["inference"][in_replay])
    has_capture = np.isin(rows, events["inference"][events["capture"] >= 0])
    launched = is_replay & ~has_capture & (enclosing(runs, old["thread"], old["call_ns"] + old["host_ns"] // 2) >= 0)
    captured = np.isin(rows, events["inference"][in_replay & in_node])
    found: Array = captured | (is_replay & ~has_capture & np.isin(old["engine"], old["engine"][launched]))
    return found


def _best_fit(calls: Launches, nodes: Spans, runs: Spans, may_be_idle: Array) -> tuple[Array, Array, Array]:
    """Each call's time on the profile's clock, its node and its run. Either file may cover more than the other."""
    short = nodes["end"] - nodes["start"] < LONG_NODE
    voters = take(nodes, short) if short.any() else nodes
    count = len(calls["call"])
    sample = int(np.clip(MAX_VOTES // len(voters["start"]), MIN_SAMPLE, CHUNK))
    launches = calls["kind"] == Kind.KERNEL
    best = 0.0
    late, middle, early = max(0, count - sample), max(0, (count - sample) // 2), count // 10
    for first in dict.fromkeys((late, middle, early)):
        offset = _vote(calls, slice(first, first + sample), voters, None)
        times = calls["call"] - _follow_drift(calls, voters, first // CHUNK, offset)
        axis = Axis(
            [calls["thread"], nodes["thread"], runs["thread"]],
            [times, nodes["start"], nodes["end"], runs["start"], runs["end"]],
        )
        places = axis.place(calls["thread"], times + np.minimum(calls["call_ns"], 2 * TICK) // 2 + TICK // 2)
        node = Intervals(axis, nodes, np.arange(len(nodes["start"]))).around(places)
        run = Intervals(axis, runs, np.arange(len(runs["start"]))).around(places)
        # Runs on other threads hold no calls of this one, so look for nodes between the first run and the last.
        judged = launches & (times >= runs["start"].min()) & (times <= runs["end"].max())
        placed = _share_placed(node[judged & (run >= 0)])
        if (
            placed >= MIN_PLACED
            and _none_skipped(run[launches], may_be_idle)
            and _runs_agree(calls["name"][launches], node[launches], run[launches], nodes, runs, axis)
        ):
            return times, node, run
        best = max(best, _share_placed(node[judged]))
    raise Unaligned(
        f"at the best clock offset {best:.0%} of the launches fall within its nodes, and its runs do not map alike"
    )


def _share_placed(node: Array) -> float:
    return float(np.mean(node >= 0)) if len(node) else 0.0


def _vote(calls: Launches, rows: slice, nodes: Spans, near: int | None) -> int:
    """Each pair of a call and a node votes for the offsets that put the one inside the other.

    A call at 105-106 votes for 96-105 with a node at 0-10, and for 76-85 with one at 20-30. A call at 128-129 votes
    for 119-128 and 99-108. The deepest overlap wins: 99-105, whose middle is 102.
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


def _follow_drift(calls: Launches, nodes: Spans, anchor: int, offset: int) -> Array:
    """The offset for each call, refitted chunk by chunk outwards from the one where it is known."""
    chunks = -(-len(calls["call"]) // CHUNK)
    offsets = np.full(chunks, offset)
    if chunks < MIN_CHUNKS:
        return np.full(len(calls["call"]), offset)
    for direction in (range(anchor, chunks), range(anchor - 1, -1, -1)):
        near = offset
        for chunk in direction:
            rows = slice(chunk * CHUNK, (chunk + 1) * CHUNK)
            began, ended = calls["call"][rows][[0, -1]] - near
            low, high = np.searchsorted(nodes["start"], [began - 2 * LONG_NODE, ended + DRIFT])
            near = offsets[chunk] = _vote(calls, rows, take(nodes, slice(low, high)), near)
    return np.repeat(offsets, CHUNK)[: len(calls["call"])]


def _none_skipped(run: Array, may_be_idle: Array) -> bool:
    """No run amid the others may be without launches."""
    used = distinct(run[run >= 0])
    return bool(replaced(may_be_idle, used, True)[used.min() : used.max()].all())


def _runs_agree(names: Array, node: Array, run: Array, nodes: Spans, runs: Spans, axis: Axis) -> bool:
    """Runs that launch the same kernels must give them to the same nodes."""
    order = np.flatnonzero(run >= 0)
    order = order[np.argsort(run[order], kind="stable")]
    names, node, run = names[order], node[order], run[order]
    starts = run_starts(run)
    places = axis.place(nodes["thread"], nodes["start"])
    by_place = np.argsort(places, kind="stable")
    first_node = np.searchsorted(places[by_place], axis.place(runs["thread"], runs["start"]))
    position = positions(starts, len(run))
    kernels = np.add.reduceat(mix(position, names), starts)
    mapping = np.add.reduceat(mix(position, names, pick(np.argsort(by_place), node) - first_node[run]), starts)
    sequences = len(distinct(kernels))
    if len(starts) >= RUNS_TO_REPEAT and sequences == len(starts):
        return False
    return len(distinct(mapping)) - sequences <= len(starts) // RUNS_PER_MISFIT


def as_trace(profile: OrtProfile) -> Trace:
    """A build with CUDA profiling records its kernels, and names the node of each: enough for a trace of its own."""
    strings, process = Strings(), profile.pid << THREAD_BITS
    ranges = empty(NvtxRanges, len(profile.runs) + len(profile.nodes))
    spans = _spans(profile.runs + profile.nodes, process)
    ranges["thread"], ranges["start"], ranges["end"] = spans["thread"], spans["start"], spans["end"] - TICK
    texts = [ORT_RUN_TEXT] * len(profile.runs)
    texts += [ORT_NODE_TEXT.format(op_type=node.op_type or "Op", name=node.name) for node in profile.nodes]
    ranges["text"][:] = [strings.add(text) for text in texts]

    instances: dict[str, list[OrtEvent]] = {}
    for node in profile.nodes:
        instances.setdefault(node.name, []).append(node)
    began = {name: np.array([node.start for node in nodes]) for name, nodes in instances.items()}
    events, calls = empty(GpuEvents, len(profile.kernels)), empty(Calls, len(profile.kernels))
    events["process"][:], calls["thread"][:] = process, process
    events["correlation"][:] = calls["correlation"][:] = np.arange(1, len(profile.kernels) + 1)
    for row, kernel in enumerate(profile.kernels):
        kind = _kind(kernel.name)
        events["kind"][row], events["name"][row] = kind, strings.add(COPY_NAMES.get(kind, kernel.name))
        events["start"][row], events["end"][row] = kernel.start, kernel.end
        if kernel.parent_node in instances:
            begun = int(np.searchsorted(began[kernel.parent_node], kernel.start + TICK, "right"))
            node = instances[kernel.parent_node][max(0, begun - 1)]
            calls["start"][row], calls["thread"][row] = (node.start + node.end) // 2, process | node.thread
    return Trace(events, strings.values(), calls, ranges)


def _kind(name: str) -> Kind:
    if name.startswith("Memset"):
        return Kind.MEMSET
    if not name.startswith("Memcpy"):
        return Kind.KERNEL
    if "HostToDevice" in name:
        return Kind.TO_DEVICE
    if "DeviceToHost" in name:
        return Kind.TO_HOST
    return Kind.MEMCPY
