"""Gives each engine its model, and its steps their nodes."""

from dataclasses import dataclass
from itertools import groupby

from traceq.attribution import assign
from traceq.graph.dataflow import Graph
from traceq.pipeline import classify
from traceq.pipeline.inputs import Inputs
from traceq.records.engine import Draft, NodeRow, Worked


@dataclass
class Fit:
    graph: Graph | None
    poor: bool
    nodes: list[NodeRow]


def attribute(worked: Worked, inputs: Inputs) -> Graph | None:
    """Under --range an engine is made of the runtime's engines, each of which has its own model."""
    by_name = {layer.name: layer for layer in worked.layers if layer.ort_op}
    if by_name and all(step.layer in by_name for step in worked.steps if step.layer):
        # The profile lists every node, also those that launch nothing, so it fits the graph better than the
        # launches do.
        fits = [_fit(worked.layers, worked, inputs)]
        for step in worked.steps:
            if layer := by_name.get(step.layer or ""):
                step.nodes, step.inferred, step.ort_op = layer.nodes, layer.inferred, layer.ort_op
    else:
        parts = [
            list(steps)
            for _, steps in groupby(sorted(worked.steps, key=lambda step: step.part), lambda step: step.part)
        ]
        # The program's own kernels are in no model.
        own_code = [steps for steps in parts if steps[0].part < 0 and len(parts) > 1]
        fits = [_fit(steps, worked, inputs, steps not in own_code) for steps in (*parts, worked.layers) if steps]
    used = [fit for fit in fits if fit.graph]
    worked.nodes = list({row.node: row for fit in reversed(fits) for row in fit.nodes}.values())
    worked.engine.model = " + ".join(dict.fromkeys(fit.graph.model.path.name for fit in used if fit.graph)) or None
    worked.engine.model_fits = (
        not any(fit.poor for fit in used or fits) if used or any(fit.poor for fit in fits) else None
    )
    classify.describe_nodes(worked.steps + worked.layers, worked.nodes)
    return used[0].graph if used else None


def _fit(steps: list[Draft], worked: Worked, inputs: Inputs, may_have_model: bool = True) -> Fit:
    engine = worked.engine.id
    graphs = [inputs.pinned[engine]] if engine in inputs.pinned else inputs.models
    reading = assign.best_reading(steps, graphs if may_have_model else [], inputs.log)
    nodes, graph = assign.assign(steps, reading, inputs.log, engine), reading.resolver.graph
    why = assign.misfit(steps, reading, partial=worked.engine.found_by == "ncu") if graph else None
    if graph is None or why is None:
        return Fit(graph, False, nodes)
    if reading.unmatched_share > assign.HOPELESS or all(each.kind == "none" for each in reading.found):
        inputs.note(
            "poor-fit", f"{graph.model.path.name} is not the model of engine {engine}, and is not used for it: {why}."
        )
        return Fit(None, True, assign.assign(steps, assign.Reading.of(steps, None, inputs.log), inputs.log, engine))
    inputs.note(
        "poor-fit",
        f"{graph.model.path.name} fits engine {engine} poorly: {why}. Is it the model that the engine was built from?",
    )
    return Fit(graph, True, nodes)
