"""What a step's nodes say of it: its operators, its module, and whether a plugin runs it."""

from collections.abc import Mapping
from itertools import takewhile

from traceq.graph.operators import VIEWS
from traceq.records.engine import NodeRecord
from traceq.records.steps import LayerLabel, NodeMatch, Placement
from traceq.runtimes.tensorrt import is_plugin_type


def module_in_name(node: str) -> str:
    return node.rpartition("/")[0]


def place(label: LayerLabel, match: NodeMatch, nodes: Mapping[str, NodeRecord]) -> Placement:
    own = [nodes[name] for name in match.nodes]
    working = [node for node in own if node.op_type not in VIEWS] or own
    op_types = tuple(dict.fromkeys(node.op_type or label.ort_op or "?" for node in working))
    if not op_types and label.ort_op:
        op_types = (label.ort_op,)
    nearest = working or [nodes[name] for name in (*match.serves, *match.region)]
    return Placement(
        op_types,
        _common_module([node.module for node in nearest]) if nearest else None,
        any(node.is_plugin for node in own) or is_plugin_type(label.layer_type),
    )


def _common_module(modules: list[str]) -> str:
    levels = zip(*(module.split("/") for module in modules), strict=False)
    shared = takewhile(lambda parts: len(set(parts)) == 1, levels)
    return "/".join(parts[0] for parts in shared) or "/"
