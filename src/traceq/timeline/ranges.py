"""Sorts NVTX ranges into enqueues, layers, Myelin ops, ONNX Runtime's runs and nodes, and the program's own.

Each kind is looked up among its own kind, never by depth: a program's ranges may cross an enqueue, or never close.
"""

import numpy as np

from traceq.records.events import THREAD_MASK, Array, Trace, concat, select, take
from traceq.runtimes.ranges import MYELIN_PREFIX, TENSORRT_DOMAIN, Role, role_of
from traceq.timeline import markers
from traceq.timeline.arrays import distinct, mix, pick, run_lengths, run_starts
from traceq.timeline.intervals import Axis, Intervals
from traceq.timeline.markers import Source
from traceq.timeline.tables import Labels, Markers, OwnRanges


class Ranges:
    def __init__(self, trace: Trace, axis: Axis) -> None:
        self.table = table = trace.ranges
        self.axis = axis
        self.roles = np.array([role_of(text) for text in trace.strings], np.int8)
        role = self.roles[table["text"]]
        tensorrt, myelin = _domains(trace, role == Role.ENQUEUE)
        candidate = table["stacked"] & ((role == Role.OTHER) | (role == Role.FOREIGN) | (role == Role.NODE))

        self.enqueues = Intervals(axis, table, np.flatnonzero(role == Role.ENQUEUE), outermost=True)
        # Where TensorRT shares the default domain with the program, only what an enqueue holds is a layer.
        shared = np.flatnonzero(tensorrt & (table["domain"] == 0))
        holder = self.enqueues.around(self._starts(shared))
        tensorrt[shared] = (holder >= 0) & (table["end"][shared] <= pick(table["end"], holder))
        self.layers = Intervals(axis, table, np.flatnonzero(tensorrt & candidate), outermost=True)
        inner = (tensorrt | myelin) & candidate
        inner[self.layers.rows] = False
        self.ops = Intervals(axis, table, np.flatnonzero(inner))
        self.runs = Intervals(axis, table, np.flatnonzero(role == Role.RUN), outermost=True)
        self.nodes = Intervals(axis, table, np.flatnonzero((role == Role.NODE) & ~tensorrt))
        self.own_rows = np.flatnonzero(((role == Role.OTHER) | (role == Role.FOREIGN)) & ~tensorrt & ~inner)

    def _starts(self, rows: Array) -> Array:
        return self.axis.place(self.table["thread"][rows], self.table["start"][rows])

    def labels(self, places: Array) -> Labels:
        """The layer and Myelin op at each place, their payload, and the `scope`: the innermost such range itself."""
        text = self.table["text"]
        layer, op = self.layers.around(places), self.ops.around(places)
        op[(layer >= 0) & (self.roles[pick(text, layer)] != Role.FOREIGN)] = -1  # a plugin's own ranges are not ops
        if len(self.nodes.rows):
            layer = np.where(layer >= 0, layer, self.nodes.around(places))
        scope = np.where(op >= 0, op, layer).astype(np.int32)
        detail = pick(self.table["detail"], scope)
        own_range = np.zeros(len(places), np.int8)
        return {
            "layer": pick(text, layer),
            "op": pick(text, op),
            "detail": detail,
            "scope": scope,
            "own_range": own_range,
        }

    def own(self) -> OwnRanges:
        return take(select(OwnRanges, self.table), self.own_rows)

    def markers(self) -> tuple[Markers, Intervals]:
        """The closed runs and enqueues, and their look-up. An enqueue inside a run is part of that run."""
        parts = []
        for source, outer, inner in ((Source.RUN, self.runs, self.nodes), (Source.ENQUEUE, self.enqueues, self.layers)):
            rows = take(self.table, outer.rows)
            found = markers.make(source, rows["thread"], rows["start"], rows["end"], self._child_sets(outer, inner))
            parts.append(take(found, ~rows["open"]))
        table = concat(parts)
        return table, Intervals(self.axis, table, np.arange(len(table["key"])), outermost=True)

    def _child_sets(self, outer: Intervals, inner: Intervals) -> Array:
        """A hash of the set of texts within each outer range; 0 if there are none."""
        texts = self.table["text"][inner.rows]
        first, last = np.searchsorted(inner.start, outer.start), np.searchsorted(inner.start, outer.end, side="right")
        running = np.concatenate([[0], np.cumsum(mix(np.arange(len(self.roles)))[texts])])
        # A loop runs its layers any number of times, so reduce each distinct bag of texts to its set.
        _, examples, bag = np.unique(running[last] - running[first], return_index=True, return_inverse=True)
        sets = [mix(distinct(texts[first[row] : last[row]])).sum() for row in examples]
        return np.array(sets, np.int64)[bag]


def _domains(trace: Trace, is_enqueue: Array) -> tuple[Array, Array]:
    """Which ranges are in TensorRT's domain, and which may be in Myelin's. A late capture names no domains."""
    domain = (trace.ranges["thread"] & ~THREAD_MASK) | trace.ranges["domain"]
    with_enqueues = set(distinct(domain[is_enqueue]).tolist())
    processes = {key & ~THREAD_MASK for key in with_enqueues}
    keys = distinct(domain)
    tensorrt, myelin = [], []
    for key in keys.tolist():
        process, number = key & ~THREAD_MASK, key & THREAD_MASK
        name = trace.domains.get((process, number))
        tensorrt.append(name == TENSORRT_DOMAIN or key in with_enqueues)
        if name:
            myelin.append(name.lower().startswith(MYELIN_PREFIX))
        else:
            myelin.append(number != 0 and process in processes)
    starts = run_starts(domain)
    index, lengths = np.searchsorted(keys, domain[starts]), run_lengths(starts, len(domain))
    return np.repeat(np.array(tensorrt, bool)[index], lengths), np.repeat(np.array(myelin, bool)[index], lengths)
