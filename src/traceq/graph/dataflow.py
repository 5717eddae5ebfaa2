"""A model's data flow. Nodes are numbered in topological order."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from traceq.graph.onnx_file import Model, Node
from traceq.graph.operators import MATMULS, MOVERS, QUANTISERS, VIEWS, is_plugin
from traceq.graph.origins import Origin, of_metadata

BETWEEN_ATTENTION = VIEWS | MOVERS | QUANTISERS | {"Add", "Sub", "Mul", "Div", "Where", "Clip", "Tanh", "Max", "IsNaN"}
ATTENTION_REACH = 12  # nodes between a MatMul and its Softmax


class Graph:
    """Edges join only `live` nodes, which work on the input's data. Constants and shape arithmetic launch nothing."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes = _sorted(model.nodes)
        outer = self.outer = len(self.nodes)
        for node in self.nodes:  # grows as it goes: the nodes of subgraphs have names, but no place in the flow
            self.nodes += node.inner
        self.names = [node.name for node in self.nodes]
        self.ops = [node.op_type for node in self.nodes]
        self.index = {name: index for index, name in reversed(list(enumerate(self.names)))}
        self.producer = {tensor: index for index, node in enumerate(self.nodes) for tensor in node.outputs if tensor}
        self.consumers: dict[str, list[int]] = defaultdict(list)
        self.live = [False] * len(self.nodes)
        self.before: list[list[int]] = [[] for _ in self.nodes]
        self.after: list[list[int]] = [[] for _ in self.nodes]
        self.data: list[list[str]] = [[] for _ in self.nodes]  # each node's live input tensors
        flowing = set(model.inputs)
        for index, node in enumerate(self.nodes[:outer]):
            inputs = [tensor for tensor in dict.fromkeys(node.inputs) if tensor]
            for tensor in inputs:
                self.consumers[tensor].append(index)
            if node.op_type not in ("Shape", "Size") and (data := [tensor for tensor in inputs if tensor in flowing]):
                self.live[index], self.data[index] = True, data
                flowing.update(node.outputs)
                self.before[index] = sorted({self.producer[t] for t in data if self.producer.get(t, index) < index})
                for earlier in self.before[index]:
                    self.after[earlier].append(index)

    def is_tensor(self, name: str) -> bool:
        return name in self.producer or name in self.consumers or name in self.model.weights

    def reach(
        self, start: Iterable[int], edges: list[list[int]], through: Callable[[int], bool], limit: int = -1
    ) -> set[int]:
        """The nodes reached from `start`, passing only through those that `through` allows."""
        found: set[int] = set()
        stack = list(start)
        while stack and not 0 <= limit <= len(found):
            for node in edges[stack.pop()]:
                if node not in found and through(node):
                    found.add(node)
                    stack.append(node)
        return found

    def workers(self, start: Iterable[int], edges: list[list[int]]) -> list[int]:
        """The nearest nodes, from these on, that are more than a view."""
        start = list(start)
        views = {node for node in start if self.ops[node] in VIEWS}
        views |= self.reach(views, edges, lambda node: self.ops[node] in VIEWS)
        return sorted({*start, *(node for view in views for node in edges[view])} - views)

    @cached_property
    def origins(self) -> list[Origin]:
        return [of_metadata(node.metadata) for node in self.nodes]

    @cached_property
    def attention(self) -> list[tuple[int, int, int]]:
        """Each MatMul … Softmax … MatMul."""
        found = []
        for node in (node for node, op in enumerate(self.ops) if op == "Softmax"):
            ends = []
            for edges in (self.before, self.after):
                near = self.reach(
                    [node], edges, lambda n: self.ops[n] in BETWEEN_ATTENTION or is_plugin(self.ops[n]), ATTENTION_REACH
                ) | {node}
                ends.append([n for m in near for n in edges[m] if self.ops[n] in MATMULS and len(self.data[n]) > 1])
            if all(ends):
                found.append((max(ends[0]), node, min(ends[1])))
        return found


def _sorted(nodes: list[Node]) -> list[Node]:
    """The file's own order, where it is topological, as it should be."""
    producer = {tensor: index for index, node in enumerate(nodes) for tensor in node.outputs if tensor}
    needs = [{producer[t] for t in node.inputs if t in producer} - {index} for index, node in enumerate(nodes)]
    if all(max(earlier, default=-1) < index for index, earlier in enumerate(needs)):
        return list(nodes)
    users = defaultdict(list)
    for index, earlier in enumerate(needs):
        for producer_index in earlier:
            users[producer_index].append(index)
    ready, order = [index for index, earlier in enumerate(needs) if not earlier], []
    while ready:
        order.append(heapq.heappop(ready))
        for user in users[order[-1]]:
            needs[user].discard(order[-1])
            if not needs[user]:
                heapq.heappush(ready, user)
    return [nodes[index] for index in order] + [node for node, earlier in zip(nodes, needs, strict=True) if earlier]
