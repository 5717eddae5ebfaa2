"""Tells a trace's warm-up from its steady inferences."""

import numpy as np

from traceq.records.events import Array
from traceq.records.options import Warmup
from traceq.records.samples import TraceTables
from traceq.timeline.build import Timeline


def marked(timeline: Timeline, warmup: Warmup) -> TraceTables:
    """The inferences gain three flags, which queries/internal/marked_inferences.sql describes."""
    table = timeline.inferences
    steady = (table["ordinal"] >= warmup.count) & (table["elapsed_ns"] >= warmup.ns)
    shows_launches = table["busy_ns"] >= 0

    def engine_has(flags: Array) -> Array:
        return np.bincount(table["engine"], flags)[table["engine"]] > 0

    marks = {
        "steady": steady,
        "in_statistics": steady | ~engine_has(steady),
        "gives_steps": shows_launches & (steady | ~engine_has(steady & shows_launches)),
    }
    inferences = {**table, **{name: flags.astype(np.int8) for name, flags in marks.items()}}
    return TraceTables(timeline.events, inferences, timeline.step_kernels, timeline.strings)
