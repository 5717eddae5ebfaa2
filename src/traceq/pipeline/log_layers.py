"""The ONNX nodes of the layers that a build log singles out."""

from dataclasses import dataclass

from traceq.attribution.resolver import Resolver
from traceq.graph.dataflow import Graph
from traceq.pipeline.inputs import Inputs
from traceq.records.engine import Worked
from traceq.runtimes import layer_names

SLOWEST = 10


@dataclass
class LogLayer:
    layer: str
    nodes: list[str]
    whole: bool  # the region is the whole graph
    attention: int  # blocks within it


def resolve(inputs: Inputs, engines: list[Worked]) -> list[LogLayer]:
    log = inputs.log
    timed = sorted(
        (event for event in log.events if event.kind == "layer_time"), key=lambda event: -(event.amount or 0)
    )
    wanted = [event for event in log.events if event.kind in ("failure", "sparse_eligible")] + timed[:SLOWEST]
    graph = max(inputs.models, key=lambda each: len(each.index.keys() & log.op_types.keys()), default=None)
    if graph and log.op_types and len(graph.index.keys() & log.op_types.keys()) < len(log.op_types) / 2:
        graph = None
    resolver = Resolver(graph, log.registered, list(log.op_types) if log.registered else [])
    regions = {step.layer: step.region for each in engines for step in each.steps if step.region} | log.regions
    # Reformats and constants are timed too, and hold no nodes.
    working = {
        event.subject
        for event in timed
        if layer_names.parse(event.subject).kind == "foreign" or resolver.nodes(layer_names.parse(event.subject).pieces)
    }
    found = []
    for layer in dict.fromkeys(event.subject for event in wanted):
        name = layer_names.parse(layer)
        pieces = tuple(piece for end in name.pieces for piece in layer_names.fused_pieces(end))
        nodes = regions.get(layer) or resolver.nodes(pieces)
        if name.kind == "foreign" and layer not in regions:
            nodes = _region(graph, list(log.op_types), name.pieces, nodes, working == {layer} and bool(log.op_types))
        members = set(nodes)
        whole = graph is not None and all(
            node in members for node, live in zip(graph.names, graph.live, strict=True) if live
        )
        blocks = sum(graph.names[softmax] in members for _, softmax, _ in graph.attention) if graph else 0
        found.append(LogLayer(layer, nodes, whole, blocks))
    return found


def _region(
    graph: Graph | None, parsed: list[str], ends: tuple[str, ...], named: list[str], is_only_layer: bool
) -> list[str]:
    """A ForeignNode's name gives two members, which may be weights or helpers.

    It holds at least what lies between them.
    """
    if graph is None:
        return parsed if is_only_layer else named
    if is_only_layer:
        return [name for name, live in zip(graph.names, graph.live, strict=True) if live]
    tensors = [piece.removesuffix("[Constant]") for end in ends for piece in layer_names.fused_pieces(end)]
    members = {graph.index[node] for node in named} | {
        node for tensor in tensors for node in graph.consumers.get(tensor, [])
    }
    after = graph.reach(members, graph.after, lambda node: True)
    return [graph.names[node] for node in sorted(members | graph.reach(members, graph.before, after.__contains__))]
