"""Inferences that the start or the end of the capture cut through. Their launches count as outside."""

import numpy as np

from traceq.records.events import Array, Columns, Kind
from traceq.timeline.arrays import run_lengths, run_starts, runs_of

MIN_WHOLE = 3  # inferences that show what a whole one launches


def unmark(events: Columns, keys: Array) -> None:
    """`keys` are the markers'. A cut at the start matters only without a key, where it would make an engine."""
    for head, end in runs_of(events["thread"]):
        marker, start, stop = (events[name][head:end] for name in ("marker", "start", "end"))
        rows = np.flatnonzero((marker >= 0) & (events["kind"][head:end] <= Kind.MEMSET))
        if not len(rows):
            continue
        first, last = marker[rows[[0, -1]]]
        edges = [last] if start.max() <= stop[marker == last].max() else []
        edges += [first] if marker[0] == first and not keys[first] else []
        for edge in edges:
            if _is_cut(edge, marker[rows], events["name"][head:end][rows], keys):
                marker[marker == edge] = -1


def _is_cut(edge: int, marker: Array, names: Array, keys: Array) -> bool:
    """Whether it launches only part of what each of its like does."""
    own = names[marker == edge]
    others = np.flatnonzero((marker >= 0) & (marker != edge) & (keys[marker] == keys[edge]))
    starts = run_starts(marker[others])
    if not len(own) or len(starts) < MIN_WHOLE or run_lengths(starts, len(others)).min() <= len(own):
        return False
    return bool(np.isin(own, names[others]).all())
