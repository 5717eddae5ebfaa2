"""A trace as columns of events: what the trace readers fill and the timeline consumes. Times are nanoseconds."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]

# A thread id is the process's id with the thread's number in these low bits.
THREAD_BITS = 24
THREAD_MASK = (1 << THREAD_BITS) - 1


class Kind(IntEnum):
    """What the GPU did. The first three are launches."""

    KERNEL = 0
    MEMCPY = 1
    MEMSET = 2
    TO_DEVICE = 3
    TO_HOST = 4
    GRAPH = 5  # a whole replay, traced without its nodes


COPY_NAMES = {
    Kind.MEMCPY: "[CUDA memcpy Device-to-Device]",
    Kind.MEMSET: "[CUDA memset]",
    Kind.TO_DEVICE: "[CUDA memcpy Host-to-Device]",
    Kind.TO_HOST: "[CUDA memcpy Device-to-Host]",
    Kind.GRAPH: "[CUDA graph]",
}

# `name`, `text` and `detail` index Trace.strings. `size` is a kernel's packed grid, or a copy's bytes.
# `graph` is the graph node that a launch replays, or the graph of a whole replay; 0 for neither.
EVENTS = {
    "kind": "i1", "start": "i8", "end": "i8", "process": "i8", "device": "i2", "stream": "i4",
    "correlation": "u4", "name": "i4", "size": "i8", "pageable": "i1", "graph": "i8",
}  # fmt: skip
CALLS = {"start": "i8", "duration": "i4", "thread": "i8", "correlation": "u4"}
# `stacked` marks push/pop ranges; `open` those that never closed, whose end is the end of the trace.
RANGES = {
    "start": "i8", "end": "i8", "thread": "i8", "domain": "i2", "text": "i4", "detail": "i4",
    "stacked": "?", "open": "?",
}  # fmt: skip
# The making of a graph or graph node. `original` is what it was cloned or instantiated from, or 0.
CREATIONS = {"time": "i8", "thread": "i8", "id": "i8", "original": "i8"}


def empty(layout: dict[str, str], rows: int = 0) -> Columns:
    return {name: np.zeros(rows, dtype) for name, dtype in layout.items()}


def take(columns: Columns, rows: Array) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def concat(parts: list[Columns]) -> Columns:
    """Join the parts, emptying them on the way so that only one column is ever held twice."""
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def to_arrow(columns: Columns) -> pa.Table:
    """Share integer columns with Arrow. `pa.array` would import pandas, which takes longer than a cached run."""
    arrays = [
        pa.Array.from_buffers(pa.from_numpy_dtype(v.dtype), len(v), [None, pa.py_buffer(np.ascontiguousarray(v))])
        for v in columns.values()
    ]
    return pa.Table.from_arrays(arrays, names=list(columns))


def to_numpy(array: pa.Array) -> Array:
    dtype = np.dtype(str(array.type))
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize)


def numbered_text(values: list[str]) -> pa.Table:
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    text = pa.Array.from_buffers(
        pa.large_string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )
    return to_arrow({"id": np.arange(len(values), dtype=np.int32)}).append_column("text", text)


class Strings:
    """Numbers distinct texts. The empty text is 0."""

    def __init__(self, values: list[str] | None = None) -> None:
        self.ids = {value: index for index, value in enumerate(values or [""])}

    def add(self, value: str) -> int:
        return self.ids.setdefault(value, len(self.ids))

    def values(self) -> list[str]:
        return list(self.ids)


@dataclass
class Trace:
    events: Columns
    strings: list[str]
    calls: Columns = field(default_factory=lambda: empty(CALLS))
    ranges: Columns = field(default_factory=lambda: empty(RANGES))
    graph_nodes: Columns = field(default_factory=lambda: empty(CREATIONS))
    graphs: Columns = field(default_factory=lambda: empty(CREATIONS))
    domains: dict[tuple[int, int], str] = field(default_factory=dict)  # by process and domain id
    gpus: dict[str, str] = field(default_factory=dict)  # by "device" or, where a process renumbers them, "pid:device"
    lost_events: bool = False
