"""The steps that a finding, a row or a change stands for, as places in an engine's steps."""

from collections import defaultdict
from collections.abc import Iterable

from traceq.common.kernel_names import short
from traceq.results import Change, Class, EngineAttribution, Finding, GroupHeadroom, Step
from traceq.runtimes import layer_names

# These findings count the overhead of one class, whether or not it has nodes.
OVERHEAD_OF: dict[str, Class] = {"reformat": "reformat", "copy": "copy", "plugin-copy": "copy"}
# These count the steps that move data for their nodes, as well as those that carry them out.
WITH_SERVING = ("precision", "quantize", "fusion-break")


def label_of(step: Step) -> str:
    """What a step without nodes goes by, as in groups.sql. A ForeignNode's name says nothing of one kernel."""
    layer = step.layer or ""
    in_foreign_node = layer_names.parse(layer).kind == "foreign" or layer_names.region_of(layer)
    if step.kind != "layer" and in_foreign_node:
        layer = ""
    return step.myelin_op or layer or (short(step.name) if step.kind == "kernel" else step.name)


class StepIndex:
    def __init__(self, engine: EngineAttribution) -> None:
        self._engine, self._steps = engine, engine.steps
        self._running: dict[str, set[int]] = defaultdict(set)
        self._serving: dict[str, set[int]] = defaultdict(set)
        self._waiting: dict[str, set[int]] = defaultdict(set)
        self._labelled: dict[str, set[int]] = defaultdict(set)
        for place, step in enumerate(engine.steps):
            for node in step.nodes:
                self._running[node].add(place)
            for node in step.serves:
                self._serving[node].add(place)
            for node in step.stall.nodes if step.stall else ():
                self._waiting[node].add(place)
            if not step.nodes and not step.serves:
                self._labelled[label_of(step)].add(place)

    def of_label(self, label: str) -> list[int]:
        return sorted(self._labelled.get(label, ()))

    def of_finding(self, finding: Finding) -> list[int]:
        running = _union(self._running, finding.nodes) | _union(self._labelled, finding.nodes)
        serving = _union(self._serving, finding.nodes)
        if class_ := OVERHEAD_OF.get(finding.code):
            moves = {at for at, step in enumerate(self._steps) if step.role == "overhead" and step.class_ == class_}
            return sorted(moves if len(moves) == finding.launches else moves & (running | serving))
        if finding.code in WITH_SERVING:
            return sorted(running | serving)
        return sorted(running | _union(self._waiting, finding.nodes))

    def of_group(self, group: GroupHeadroom) -> list[int]:
        if group.nodes:
            nodes = set(group.nodes)
            return sorted(at for at in _union(self._running, nodes) if nodes.issuperset(self._steps[at].nodes))
        if group.serves:
            serving = _union(self._serving, group.serves)
            return sorted(at for at in serving if not self._steps[at].nodes and self._steps[at].serves == group.serves)
        return self.of_label(group.label or "")

    def of_change(self, change: Change, launches: int | None, is_base: bool) -> list[int]:
        """`launches` are this side's. An exporter's counters shift, so the base's nodes go by their shown names."""
        if change.round_trip:
            return [at for at, step in enumerate(self._steps) if step.stall]
        if change.noise or launches == 0:
            return []
        nodes = list(change.new_nodes)
        if is_base:
            shown, known = set(change.shown), [*self._running, *self._serving]
            nodes = [node for node, name in zip(known, self._engine.shown(known), strict=True) if name in shown]
        places = _union(self._running, nodes) | _union(self._serving, nodes)
        overhead = {at for at in places if self._steps[at].role == "overhead"}
        if change.cause.startswith("overhead") or change.for_precision:
            return sorted(overhead)
        if len(places) == launches:
            return sorted(places)
        running = _union(self._running, nodes)
        return sorted(running if len(running) == launches else running - overhead or places)


def _union(index: dict[str, set[int]], keys: Iterable[str]) -> set[int]:
    return {place for key in keys for place in index.get(key, ())}
