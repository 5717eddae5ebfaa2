"""Gives a simplified or quantised model the metadata of the export that it was made from.

Such tools drop the metadata and keep most names. A node is its original if it has that one's name or writes one of its
tensors. One that the tool made, such as the Gemm for a MatMul and an Add, goes with the node whose result it hands on.
"""

from collections.abc import Sequence

from traceq.graph.dataflow import Graph
from traceq.graph.operators import QUANTISERS, VIEWS
from traceq.graph.origins import NOWHERE, Origin

MIN_SHARED = 0.5  # of the working nodes, for an export to be this model's


def borrowed(graph: Graph, exports: Sequence[Graph]) -> list[Origin] | None:
    """For each node, its own or that in the export that fits best. None if none fits."""
    working = [node for node, op in enumerate(graph.ops) if graph.live[node] and op not in VIEWS | QUANTISERS]
    candidates = [_originals(graph, export) for export in exports]
    found = max(candidates, key=lambda origins: sum(origins[node] != NOWHERE for node in working))
    if sum(found[node] != NOWHERE for node in working) < MIN_SHARED * len(working):
        return None
    for node in reversed(range(len(found))):
        readers = [found[later] for later in graph.after[node]]
        is_helper = graph.ops[node] in VIEWS | QUANTISERS or all(
            graph.ops[later] in VIEWS for later in graph.after[node]
        )
        if found[node] == NOWHERE and is_helper and len(readers) == 1:
            found[node] = readers[0]
    return [new if own == NOWHERE else own for own, new in zip(graph.origins, found, strict=True)]


def _originals(graph: Graph, export: Graph) -> list[Origin]:
    found = []
    for node in graph.nodes:
        named = export.index.get(node.name)
        writers = [export.producer[tensor] for tensor in node.outputs if tensor in export.producer]
        # Counters are reused from model to model, so a name counts only with the same operator or a tensor in common.
        if named is not None and _same(node.op_type, node.inputs + node.outputs, export, named):
            found.append(export.origins[named])
        else:
            found.append(export.origins[writers[0]] if writers and named is None else NOWHERE)
    return found


def _same(op_type: str, tensors: list[str], export: Graph, node: int) -> bool:
    original = export.nodes[node]
    shared = set(tensors) & {*original.inputs, *original.outputs}
    return bool(shared) or (op_type == original.op_type and not set(tensors) & export.producer.keys())
