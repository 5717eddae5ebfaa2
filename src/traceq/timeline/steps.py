"""Steps: the n-th launch of a layer and Myelin op, across inferences.

A site is a step together with one kernel that it ran; another input shape may run another kernel at the same step.
Inferences that launch alike are worked out once.
"""

from collections import defaultdict

import numpy as np

from traceq.records.events import Array, Columns, Kind
from traceq.timeline.arrays import distinct, mix, number_by_first, occurrence, pick, spread
from traceq.timeline.inferences import Grouped


def assign(events: Columns, inferences: Columns, work: Grouped, part: Array) -> Columns:
    """One row a site. Adds `site` to the events. `part` tells apart the engines within one of the user's ranges."""
    engine = inferences["engine"]
    layer = _lasting_layers(events, inferences, work)
    like, examples = number_by_first(mix(engine, work.sequence(layer, events["op"], events["name"], part)))
    lengths = work.lengths[examples]
    rows = work.rows[spread(work.starts[examples], lengths)]
    example = np.repeat(np.arange(len(examples)), lengths)
    owner, name = engine[examples][example], events["name"][rows]

    labelled = (layer[rows] != 0) | (events["op"][rows] != 0)
    label = mix(owner, part[rows], layer[rows], events["op"][rows], np.where(labelled, 0, name))
    step, _ = number_by_first(mix(label, occurrence(mix(label, example))))
    site, first = number_by_first(mix(step, name))

    events["site"] = np.full(len(layer), -1, np.int32)
    events["site"][work.rows] = site[work.each((np.cumsum(lengths) - lengths)[like]) + work.position]
    events["site"][events["kind"] == Kind.GRAPH] = -1
    resumes = events.pop("resumes")
    waiting = np.flatnonzero(resumes >= 0)
    events["site"][waiting] = events["site"][resumes[waiting]]  # a transfer's site is the launch that it holds up

    scope = events["scope"][rows]
    continues = np.concatenate([[False], (scope[1:] == scope[:-1]) & (example[1:] == example[:-1])]) & (scope >= 0)
    return {
        "site": np.arange(len(first)),
        "engine": owner[first],
        "part": part[rows][first],
        "step": _order(step, example, np.bincount(like)[example])[step[first]],
        "continues": continues[first].astype(np.int8),
        "layer": layer[rows][first],
        **{column: events[column][rows][first] for column in ("kind", "name", "op", "detail", "size")},
    }


def _lasting_layers(events: Columns, inferences: Columns, work: Grouped) -> Array:
    """A program's range names a layer only if it recurs, and leaves room for others: "request 17" does not."""
    layer = events["layer"]
    rows = work.rows[events["own_range"][work.rows] > 0]
    if not len(rows):
        return layer
    inference = events["inference"][rows].astype(np.int64)
    pairs = distinct(inference << 32 | layer[rows])
    seen = np.bincount(pairs & 0xFFFFFFFF)
    needed = np.bincount(inferences["engine"])[inferences["engine"]] / 2
    whole = np.bincount(inference, minlength=len(needed)) == work.lengths
    whole &= np.bincount(pairs >> 32, minlength=len(needed)) == 1
    whole &= work.lengths > 1
    layer = layer.copy()
    layer[rows[(seen[layer[rows]] <= needed[inference]) | whole[inference]]] = 0
    return layer


def _order(step: Array, example: Array, weight: Array) -> Array:
    """Rank steps as the commonest sequence has them; a step that it lacks follows the one it first followed."""
    rows = np.lexsort((example, -weight))
    step, example = step[rows], example[rows]
    _, first = np.unique(step, return_index=True)
    first.sort()
    previous = np.where(pick(example, first - 1, -1) == example[first], step[first - 1], -1)
    followers = defaultdict(list)
    for before, after in zip(previous.tolist(), step[first].tolist(), strict=True):
        followers[before].append(after)
    ordered, stack = [], followers[-1]
    while stack:
        ordered.append(stack.pop())
        stack += followers[ordered[-1]]
    return np.argsort(np.array(ordered, np.int64))
