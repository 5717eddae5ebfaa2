"""The dimensions of the weight that each node works with."""

from math import prod

from traceq.graph.dataflow import Graph
from traceq.graph.operators import HEAVY, NORMS, QUANTISERS, is_plugin

CARRIERS = QUANTISERS | {"Transpose", "Cast", "Identity"}  # a weight is still that weight after these


def of_nodes(graph: Graph) -> dict[str, tuple[int, ...]]:
    """A node's largest, as it is stored. Other operators' constants are indices and factors, and are left out."""
    dims, found = dict(graph.model.weight_dims), {}
    for node in graph.nodes:
        if node.op_type in CARRIERS and node.inputs and node.outputs and node.inputs[0] in dims:
            dims[node.outputs[0]] = dims[node.inputs[0]]
        elif node.op_type in HEAVY | NORMS or node.op_type == "Gather" or is_plugin(node.op_type):
            inputs = node.inputs[:1] if node.op_type == "Gather" else node.inputs
            if weights := [dims[tensor] for tensor in inputs if tensor in dims]:
                found[node.name] = max(weights, key=prod)
    return found
