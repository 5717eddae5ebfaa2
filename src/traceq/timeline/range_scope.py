"""Under --range, which of the work beside the chosen ranges is theirs all the same."""

from typing import NamedTuple

import numpy as np

from traceq.records.events import THREAD_MASK, Array, take
from traceq.timeline.arrays import distinct, pick
from traceq.timeline.damage import nearest
from traceq.timeline.inferences import gpu_time
from traceq.timeline.intervals import enclosing
from traceq.timeline.tables import Events, Inferences, OwnRanges, Spans, Strays


class Beside(NamedTuple):
    sub_engine: Array  # each event's engine before the ranges took over, or -1
    in_scope: Array  # for each event: it is not among `moved`, in another range or before the first chosen one
    moved: Inferences  # those that another thread launched during a chosen range


def beside(events: Events, inferences: Inferences, ranges: OwnRanges, chosen: OwnRanges, marker: Array) -> Beside:
    """`marker` is each event's chosen range, or -1."""
    others = _other_ranges(ranges, chosen)
    ranged = np.zeros(len(inferences["engine"]) + 1, bool)
    ranged[events["inference"][marker >= 0]] = True
    during = Spans(thread=chosen["thread"] & ~THREAD_MASK, start=chosen["start"], end=chosen["end"])
    moved = ~ranged[:-1] & (enclosing(during, inferences["thread"] & ~THREAD_MASK, inferences["call_ns"]) >= 0)
    moved &= enclosing(others, inferences["thread"], inferences["call_ns"]) < 0
    moved &= inferences["thread"] & THREAD_MASK != 0  # without its call, when it was launched is unknown

    in_scope = (marker < 0) & (events["call"] >= chosen["start"].min()) & ~pick(moved, events["inference"])
    rows = np.flatnonzero(in_scope)
    in_scope[rows] = enclosing(others, events["thread"][rows], events["call"][rows]) < 0
    return Beside(pick(inferences["engine"], events["inference"], -1), in_scope, take(inferences, moved))


def _other_ranges(ranges: OwnRanges, chosen: OwnRanges) -> OwnRanges:
    """Those that hold no chosen range, and whose text is that of nothing within one."""
    inner_texts = ranges["text"][enclosing(chosen, ranges["thread"], ranges["start"]) >= 0]
    is_other = ~np.isin(ranges["text"], inner_texts)
    around_start = enclosing(ranges, chosen["thread"], chosen["start"] - 1)
    around_end = enclosing(ranges, chosen["thread"], chosen["end"] + 1)
    holders = around_start[around_start == around_end]
    while len(holders := distinct(holders[holders >= 0])):  # outwards, a level at a time
        is_other[holders] = False
        holders = enclosing(ranges, ranges["thread"][holders], ranges["start"][holders] - 1)
    return take(ranges, is_other)


def moved_work(beside: Beside, ranges: Inferences) -> Strays:
    """The moved inferences, as work of the ranges' engines. Several during one range amount to one inference."""
    owner = nearest(ranges, beside.moved["thread"], beside.moved["call_ns"])
    ns, owner = gpu_time(beside.moved)[owner >= 0], owner[owner >= 0]
    return Strays(
        engine=ranges["engine"][owner],
        lost=np.zeros(len(owner), np.int8),
        ns=ns.astype(float),
        inferences=1 / np.bincount(owner)[owner],
    )
