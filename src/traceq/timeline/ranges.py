"""Sorts NVTX ranges into enqueues, layers, Myelin ops, ONNX Runtime's runs and nodes, and the program's own.

Each kind is looked up among its own kind, never by depth: a program's ranges may cross an enqueue, or never close.
"""

import re

import numpy as np

from traceq.records.events import THREAD_MASK, Array, Columns, Trace, concat, take
from traceq.timeline import markers
from traceq.timeline.arrays import distinct, mix, pick, run_lengths, run_starts
from traceq.timeline.intervals import Axis, Intervals
from traceq.timeline.markers import Source

ENQUEUE, RUN, NODE, NOISE, FOREIGN = 1, 2, 3, 4, 5
TEXT_KINDS = re.compile(
    r"(I?ExecutionContext::(?:enqueue|execute))|(Batch-.* Forward$)|(\w+\.\d+\(.*\)$)"
    r"|(myelin[A-Z]|Batch-.* Backward$|$)|(\{ForeignNode\[)"
)


class Ranges:
    def __init__(self, trace: Trace, axis: Axis) -> None:
        self.table = table = trace.ranges
        self.axis = axis
        self.text_kinds = np.array([_text_kind(text) for text in trace.strings], np.int8)
        kind = self.text_kinds[table["text"]]
        tensorrt, myelin = _domains(trace, kind == ENQUEUE)
        candidate = table["stacked"] & ((kind == 0) | (kind == FOREIGN) | (kind == NODE))

        self.enqueues = Intervals(axis, table, np.flatnonzero(kind == ENQUEUE), outermost=True)
        # Where TensorRT shares the default domain with the program, only what an enqueue holds is a layer.
        shared = np.flatnonzero(tensorrt & (table["domain"] == 0))
        holder = self.enqueues.around(self._starts(shared))
        tensorrt[shared] = (holder >= 0) & (table["end"][shared] <= pick(table["end"], holder))
        self.layers = Intervals(axis, table, np.flatnonzero(tensorrt & candidate), outermost=True)
        inner = (tensorrt | myelin) & candidate
        inner[self.layers.rows] = False
        self.ops = Intervals(axis, table, np.flatnonzero(inner))
        self.runs = Intervals(axis, table, np.flatnonzero(kind == RUN), outermost=True)
        self.nodes = Intervals(axis, table, np.flatnonzero((kind == NODE) & ~tensorrt))
        self.own_rows = np.flatnonzero(((kind == 0) | (kind == FOREIGN)) & ~tensorrt & ~inner)

    def _starts(self, rows: Array) -> Array:
        return self.axis.place(self.table["thread"][rows], self.table["start"][rows])

    def labels(self, places: Array) -> Columns:
        """The layer and Myelin op at each place, their payload, and the `scope`: the innermost such range itself."""
        text = self.table["text"]
        layer, op = self.layers.around(places), self.ops.around(places)
        op[(layer >= 0) & (self.text_kinds[pick(text, layer)] != FOREIGN)] = -1  # a plugin's own ranges are not ops
        if len(self.nodes.rows):
            layer = np.where(layer >= 0, layer, self.nodes.around(places))
        scope = np.where(op >= 0, op, layer).astype(np.int32)
        detail = pick(self.table["detail"], scope)
        return {"layer": pick(text, layer), "op": pick(text, op), "detail": detail, "scope": scope}

    def markers(self) -> tuple[Columns, Intervals]:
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
        running = np.concatenate([[0], np.cumsum(mix(np.arange(len(self.text_kinds)))[texts])])
        # A loop runs its layers any number of times, so reduce each distinct bag of texts to its set.
        _, examples, bag = np.unique(running[last] - running[first], return_index=True, return_inverse=True)
        sets = [mix(distinct(texts[first[row] : last[row]])).sum() for row in examples]
        return np.array(sets, np.int64)[bag]


def _text_kind(text: str) -> int:
    match = TEXT_KINDS.match(text)
    return (match.lastindex or 0) if match else 0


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
        tensorrt.append(name == "TensorRT" or key in with_enqueues)
        myelin.append(name.lower().startswith("myelin") if name else number != 0 and process in processes)
    starts = run_starts(domain)
    index, lengths = np.searchsorted(keys, domain[starts]), run_lengths(starts, len(domain))
    return np.repeat(np.array(tensorrt, bool)[index], lengths), np.repeat(np.array(myelin, bool)[index], lengths)
