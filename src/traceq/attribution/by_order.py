"""With no layer names at all: where a class of kernel is specific to an operator and the counts agree, the k-th
launch is the k-th such node. That holds only for nodes that data flow puts in order, so parallel ones stay unknown.
"""

from collections import defaultdict

from traceq.graph.dataflow import Graph
from traceq.graph.operators import CONVS, MATMULS, NORMS
from traceq.records.engine import Draft

OPS_OF_CLASS = {
    "pad": {"Pad"},
    "conv": CONVS,
    "gemm": MATMULS,
    "softmax": {"Softmax", "LogSoftmax"},
    "norm": NORMS,
    "resize": {"Resize", "Upsample"},
    "pool": {"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"},
}


def infer(steps: list[Draft], graph: Graph) -> None:
    for class_, ops in OPS_OF_CLASS.items():
        nodes = [node for node, op in enumerate(graph.ops) if op in ops and graph.live[node]]
        launches = [step for step in steps if step.class_ == class_]
        by_name = defaultdict(list)
        for step in launches:
            by_name[step.name].append(step)
        # Either one launch a node, or several kernels that each run once a node.
        series = [launches] if len(launches) == len(nodes) else list(by_name.values())
        if nodes and all(len(each) == len(nodes) for each in series):
            certain = _in_fixed_order(graph, nodes)
            for each in series:
                for step, node in zip(each, nodes, strict=True):
                    if node in certain:
                        step.nodes = step.inferred = [graph.names[node]]


def distance(steps: list[Draft], graph: Graph) -> int:
    """How far the counts of launches and nodes disagree, to choose among models."""
    return sum(
        abs(sum(step.class_ == class_ for step in steps) - sum(op in ops for op in graph.ops))
        for class_, ops in OPS_OF_CLASS.items()
    )


def _in_fixed_order(graph: Graph, nodes: list[int]) -> set[int]:
    """The nodes that follow all the earlier ones and precede all the later ones."""
    certain = set(nodes)
    for edges, order in ((graph.before, range(len(graph.nodes))), (graph.after, reversed(range(len(graph.nodes))))):
        wanted, related, seen = set(nodes), [0] * len(graph.nodes), 0
        for node in order:
            for other in edges[node]:
                related[node] |= related[other]
            if node in wanted:
                if related[node] != (1 << seen) - 1:
                    certain.discard(node)
                related[node] |= 1 << seen
                seen += 1
    return certain
