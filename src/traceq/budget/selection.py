"""The steps that a limit selects, and whether the files could have shown them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from traceq.budget.limits import GLOBS, Limit
from traceq.common import globs
from traceq.records.coverage import evidence_of, weights_of
from traceq.records.engine import EngineRecord
from traceq.records.steps import StepRecord

MAX_UNKNOWN = 0.02  # of the time, before a limit on nodes cannot be vouched for


class Unknown(Exception):
    """The files cannot answer; the message says why."""


class NoMatch(Unknown):
    """A selector matches nothing in this engine."""


@dataclass
class Selector:
    limit: Limit
    record: EngineRecord

    def __post_init__(self) -> None:
        wanted = self.limit.selectors
        self.patterns = {key: globs.compiled(wanted[key]) for key in GLOBS if key in wanted}
        self.op_types = {row.node: row.op_type for row in self.record.nodes}
        self.wants_overhead = wanted.get("role") == "overhead" or wanted.get("class") in ("reformat", "copy")

    def nodes(self, step: StepRecord) -> list[str]:
        """A reformat has no nodes of its own. To a limit that asks for overhead, those that it serves stand in."""
        return [
            node
            for node in step.match.nodes or (step.match.serves if self.wants_overhead else ())
            if self.takes_node(node, self.op_types.get(node))
        ]

    def takes_node(self, node: str, op_type: str | None) -> bool:
        return self._fits("node", node) and self._fits("op_type", op_type)

    def takes(self, step: StepRecord, but: str = "") -> bool:
        for key, value in self.limit.selectors.items():
            own = getattr(step.work, "class_" if key == "class" else key, None)
            if key not in GLOBS and key != but and own != value and (own, value) != ("tf32", "fp32"):
                return False
        by_node = not self.patterns.keys() & {"node", "op_type"} or bool(self.nodes(step))
        return (
            by_node
            and self._fits("kernel", step.name, step.short_name, step.label.tactic)
            and self._fits("layer", step.label.layer, step.label.myelin_op)
        )

    def _fits(self, key: str, *texts: str | None) -> bool:
        return key not in self.patterns or any(text is not None and self.patterns[key].match(text) for text in texts)

    def require_evidence(self, steps: Sequence[StepRecord]) -> None:
        wanted, engine = self.limit.selectors, self.record.engine
        if "kernel" in wanted and not any(step.kind != "layer" or step.label.tactic for step in steps):
            raise Unknown("the files do not show kernels")
        if "layer" in wanted and not any(step.label.layer for step in steps):
            raise Unknown("the launches have no layer names")
        if wanted.keys() & {"node", "op_type"} or self.limit.metric == "nodes":
            if engine.model_fits is False:
                raise Unknown("the model fits this engine poorly")
            if not any(step.match.nodes for step in steps):
                raise Unknown("the files name no ONNX nodes")
        if "precision" in wanted:
            # Where GEMMs or convolutions are selected, they decide: other kernels seldom show their precision.
            candidates = [step for step in steps if self.takes(step, but="precision")]
            heavy = [step for step in candidates if step.work.class_ in ("conv", "gemm")]
            if not any(step.work.precision for step in steps) or not all(
                step.work.precision for step in heavy or candidates
            ):
                raise Unknown(
                    "the files do not show the precision; "
                    "give the layer info of an engine built with detailed verbosity"
                )

    def require_match(self, steps: Sequence[StepRecord]) -> None:
        """A misspelt selector must not pass.

        A ban matches nothing by design, so there the files must be able to show a match.
        """
        if self.limit.is_ban:
            if not any(self.takes(step) for step in steps):
                self._require_sight(steps)
            return
        texts: dict[str, Callable[[StepRecord], list[str | None]]] = {
            "kernel": lambda step: [step.name, step.short_name, step.label.tactic],
            "layer": lambda step: [step.label.layer, step.label.myelin_op],
            "node": lambda step: [*step.match.nodes, *(step.match.serves if self.wants_overhead else ())],
            "op_type": lambda step: [self.op_types.get(node) for node in texts["node"](step) if node],
        }
        for key in self.patterns:
            if not any(self._fits(key, *texts[key](step)) for step in steps):
                raise NoMatch(f"{key} = {self.limit.selectors[key]!r} matches nothing")
        by_globs = Selector(
            replace(self.limit, selectors={key: self.limit.selectors[key] for key in self.patterns}), self.record
        )
        by_globs.wants_overhead = self.wants_overhead
        if self.limit.min is None and not any(by_globs.takes(step) for step in steps):
            raise NoMatch(f"{' and '.join(self.patterns)} together match nothing")

    def require_no_hidden_nodes(self, steps: Sequence[StepRecord], chosen: Sequence[StepRecord]) -> None:
        """Steps that are tied to no node may be the selected nodes' too, unless the limit names one that was found."""
        wanted = self.limit.selectors
        by_node = wanted.keys() & {"node", "op_type"} or self.limit.metric == "nodes"
        if not by_node or (chosen and not set("*?") & set(wanted.get("node", "*"))):
            return
        rest = {key: value for key, value in wanted.items() if key not in ("node", "op_type")}
        others = Selector(replace(self.limit, selectors=rest), self.record)
        weights = weights_of(steps)
        hidden = sum(
            w for step, w in zip(steps, weights, strict=True) if evidence_of(step) == "unknown" and others.takes(step)
        )
        if hidden > MAX_UNKNOWN * sum(weights):
            raise Unknown(
                f"{hidden / sum(weights):.0%} of the engine is tied to no node, and could hide a match; "
                "give --onnx and a trace with layer names"
            )

    def _require_sight(self, steps: Sequence[StepRecord]) -> None:
        wanted = self.limit.selectors
        if "op_type" in wanted and any(self.op_types.get(node) is None for step in steps for node in step.match.nodes):
            raise Unknown("some nodes' operators are unknown; give --onnx")
        if wanted.get("class") in ("copy", "reformat") and any(
            step.work.role == "overhead" and not step.label.layer for step in steps
        ):
            raise Unknown("without layer names, a copy cannot be told from a reformat")
        if wanted.keys() - {"layer"} and any(step.is_opaque for step in steps):
            raise Unknown("the files do not show what runs within a ForeignNode")
