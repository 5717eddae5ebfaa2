"""Attribution of one engine's steps: choose its model, read the names, match the rest, and list the nodes."""

from dataclasses import dataclass

from traceq.attribution import by_order, evidence, matcher
from traceq.attribution.overhead import Overhead
from traceq.attribution.resolver import Resolver
from traceq.graph.dataflow import Graph
from traceq.graph.operators import HEAVY, is_plugin, op_type_from_name
from traceq.records.engine import Draft, NodeRow
from traceq.records.facts import Log

POOR = 0.1  # the share of names missing from the model, or of its GEMMs and convolutions missing from the engine
HOPELESS = 0.5


@dataclass
class Reading:
    """An engine's names, read against one model or none."""

    resolver: Resolver
    found: list[evidence.Evidence]

    @classmethod
    def of(cls, steps: list[Draft], graph: Graph | None, log: Log) -> "Reading":
        resolver = Resolver(graph, log.registered, list(log.op_types) if log.registered else [])
        found = [evidence.read(step, resolver) for step in steps]
        resolver.unmatched |= resolver.overcounted()
        return cls(resolver, found)

    @property
    def unmatched_share(self) -> float:
        return len(self.resolver.unmatched) / max(1, len(self.resolver.unmatched) + len(self.resolver.matched))


def best_reading(steps: list[Draft], graphs: list[Graph], log: Log) -> Reading:
    """Against the model with the fewest unmatched names, then the fewest unclaimed nodes."""

    def misfit(reading: Reading) -> tuple[int, int, int]:
        graph, matched = reading.resolver.graph, reading.resolver.matched
        assert graph is not None
        unclaimed = sum(graph.live) - len(matched) if matched else by_order.distance(steps, graph)
        return len(reading.resolver.unmatched), sum(map(len, reading.resolver.counted.values())), unclaimed

    readings = [Reading.of(steps, graph, log) for graph in graphs]
    return min(readings, key=misfit) if readings else Reading.of(steps, None, log)


def assign(steps: list[Draft], reading: Reading, log: Log, engine: int) -> list[NodeRow]:
    graph, found = reading.resolver.graph, reading.found
    if graph:
        evidence.mend_collisions(steps, found, graph)
    for step, each in zip(steps, found, strict=True):
        step.nodes, step.inferred, step.serves = each.nodes, [], []
        step.region = log.regions.get(step.layer or "", []) if each.kind == "opaque" else []
    if graph and all(each.kind == "none" for each in found):
        by_order.infer(steps, graph)
    elif graph:
        _match(steps, reading, graph)

    op_types = _op_types(steps, graph, log)
    in_tensorrt = not any(each.kind == "ort" for each in found) and any(each.kind != "none" for each in found)
    plugins = {node for node, op_type in op_types.items() if in_tensorrt and is_plugin(op_type)}
    plugins |= {node for step in steps if (step.layer_type or "").startswith("Plugin") for node in step.nodes}
    Overhead(steps, reading.resolver, op_types, plugins).assign(found)
    return _rows(engine, _op_types(steps, graph, log), plugins, graph)


def _match(steps: list[Draft], reading: Reading, graph: Graph) -> None:
    claims = evidence.claims(steps, reading.found, graph, reading.resolver)
    norms = evidence.normalisations(reading.found, graph)
    for position, nodes in norms.items():
        claims[position].named += nodes
    matcher.match(graph, claims)
    for position, (step, claim) in enumerate(zip(steps, claims, strict=True)):
        if step.continues and position and claim.partial:  # a second kernel of one op, such as a split-K reduction
            step.nodes, step.inferred = steps[position - 1].nodes, steps[position - 1].inferred
        elif inferred := sorted({*claim.found, *norms.get(position, [])}):
            step.inferred = [graph.names[node] for node in inferred]
            step.nodes = sorted({*step.nodes, *step.inferred}, key=lambda node: (graph.index.get(node, -1), node))
        step.region = step.region or [graph.names[node] for node in claim.region]


def misfit(steps: list[Draft], reading: Reading, partial: bool) -> str | None:
    """Why the model does not seem to be this engine's, if it does not. `partial` steps may leave out any node."""
    graph, unmatched = reading.resolver.graph, sorted(reading.resolver.unmatched)
    assert graph is not None
    if reading.unmatched_share > POOR or any(is_plugin(op_type_from_name(name)) for name in unmatched):
        total = len(unmatched) + len(reading.resolver.matched)
        return f"{len(unmatched)} of the {total} nodes that the engine names are not in it, such as {unmatched[0]}"
    claimed = {node for step in steps for node in (*step.nodes, *step.region, *step.serves)}
    # A plugin is a layer of its own, so its name would be there.
    claimed -= {node for step in steps for node in step.inferred if is_plugin(graph.ops[graph.index[node]])}
    heavy = [node for node, op in enumerate(graph.ops) if graph.live[node] and (op in HEAVY or is_plugin(op))]
    missing = [node for node in heavy if graph.names[node] not in claimed]
    blind = sum(not step.nodes and step.class_ in ("gemm", "conv", "attention", "other", "fused") for step in steps)
    if all(each.kind == "none" for each in reading.found):
        # Fusion and merging leave fewer launches than nodes, but never a convolution where the model has none.
        convs = sum(step.class_ == "conv" for step in steps)
        return (
            f"the engine runs {convs} convolutions and the model has none"
            if convs and not {"Conv", "ConvTranspose"} & set(graph.ops)
            else None
        )
    if (
        not blind
        and not partial
        and (len(missing) > POOR * len(heavy) or any(is_plugin(graph.ops[node]) for node in missing))
    ):
        return f"{len(missing)} of its {len(heavy)} main nodes are not in the engine, such as {graph.names[missing[0]]}"
    return None


def _op_types(steps: list[Draft], graph: Graph | None, log: Log) -> dict[str, str | None]:
    op_types: dict[str, str | None] = dict(zip(graph.names, graph.ops, strict=True)) if graph else {}
    for step in steps:
        for node in (*step.nodes, *step.serves, *step.region):
            if node not in op_types:
                own = step.ort_op if node == step.layer else None
                op_types[node] = log.op_types.get(node) or own or op_type_from_name(node)
    return op_types


def _rows(engine: int, op_types: dict[str, str | None], plugins: set[str], graph: Graph | None) -> list[NodeRow]:
    rows = {
        node: NodeRow(node, op_type, engine, position, is_plugin=node in plugins)
        for position, (node, op_type) in enumerate(op_types.items())
    }
    if graph:
        for index, node in enumerate(graph.nodes):
            rows[node.name].consumers = [graph.names[later] for later in graph.after[index]]
            rows[node.name].mode = node.mode
        for block in graph.attention:
            for index in block:
                rows[graph.names[index]].attention = graph.names[block[1]]
    return list(rows.values())
