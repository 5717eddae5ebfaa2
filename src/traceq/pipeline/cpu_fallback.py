"""The nodes that ONNX Runtime ran on the CPU, and the launches that wait for them."""

from traceq.graph.dataflow import Graph
from traceq.records.engine import CpuNode, Worked
from traceq.records.facts import Log, OrtProfile

CPU = "CPUExecutionProvider"
# ONNX Runtime keeps shape arithmetic on the CPU on purpose.
SHAPE_OPS = frozenset({
    "Shape", "Size", "Gather", "Unsqueeze", "Squeeze", "Concat", "Slice", "Cast", "Reshape", "Add", "Sub", "Mul", "Div",
    "Floor", "Ceil", "Equal", "Where", "Range", "Expand", "ConstantOfShape", "ReduceProd", "Min", "Max", "Transpose",
    "Split",
})  # fmt: skip
SMALL_NS = 50_000  # more than shape arithmetic takes


def from_log(log: Log, engine: int | None, graph: Graph | None) -> list[CpuNode]:
    found = []
    for event in log.events:
        if event.kind in ("cpu_node", "shape_node", "cpu_placed"):
            by_looks = event.kind == "shape_node" or (event.kind == "cpu_placed" and event.detail in SHAPE_OPS)
            harmless = event.kind == "shape_node" or _is_shape(event.subject, graph, by_looks)
            found.append(CpuNode(engine, event.subject, event.detail, harmless, line=event.line, text=event.text))
    return found


def add(worked: Worked, profile: OrtProfile | None, log: Log, graph: Graph | None) -> None:
    found = {each.node: each for each in from_log(log, worked.engine.id, graph)}
    providers = {node.name: node.provider for node in profile.nodes} if profile else {}
    stalls = {step.layer: step.stall for step in reversed(worked.steps) if step.stall}
    launching = {step.layer for step in worked.steps}
    waiting: list[str] = []
    for layer in worked.layers or worked.steps if set(providers.values()) - {CPU} else ():
        if providers.get(layer.name) == CPU:
            name = layer.nodes[0] if layer.nodes else layer.name
            by_looks = layer.ort_op in SHAPE_OPS and (layer.host_ns or 0) < SMALL_NS
            node = found.setdefault(
                name, CpuNode(worked.engine.id, name, layer.ort_op or "", _is_shape(name, graph, by_looks))
            )
            node.host_ns = layer.host_ns
            waiting += [] if node.harmless else [name]
        elif layer.name in launching:
            if stall := stalls.get(layer.name):
                stall.nodes = waiting
            waiting = []
    worked.cpu_nodes = list(found.values())
    on_cpu_only = set(providers.values()) == {CPU}
    known = count(worked.cpu_nodes, log)
    worked.engine.cpu_nodes = len(providers) if on_cpu_only else 0 if known is None and providers else known


def count(nodes: list[CpuNode], log: Log) -> int | None:
    """Without the shape arithmetic. None if nothing says where nodes ran."""
    whole_sessions = sum(event.amount or 0 for event in log.events if event.kind == "all_on_cpu")
    return whole_sessions + sum(not each.harmless for each in nodes) if nodes or log.knows_placement else None


def _is_shape(node: str, graph: Graph | None, by_looks: bool) -> bool:
    return not graph.live[graph.index[node]] if graph and node in graph.index else by_looks
