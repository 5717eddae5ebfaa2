"""Steps that only move data: the node that each realises, if any, and the nodes that it works for."""

import re
from collections import Counter, defaultdict

from traceq.attribution.evidence import MOVER_CLASSES, Evidence
from traceq.attribution.resolver import COUNTER, Resolver
from traceq.graph.dataflow import Graph
from traceq.graph.operators import VIEWS
from traceq.records.engine import Draft
from traceq.runtimes import layer_names

OUTPUT = re.compile(r"_output_\d{1,9}$")


class Overhead:
    def __init__(
        self, steps: list[Draft], resolver: Resolver, op_types: dict[str, str | None], plugins: set[str]
    ) -> None:
        self.steps, self.resolver, self.graph = steps, resolver, resolver.graph
        self.op_types, self.plugins = op_types, plugins
        self.copies: Counter[str] = Counter()
        self.of_layer: dict[str, list[Draft]] = defaultdict(list)
        self.writers: dict[str, Draft] = {}
        self.readers: dict[str, list[Draft]] = defaultdict(list)
        for step in steps:
            if step.nodes:
                self.of_layer[layer_names.bare(step.layer or "")].append(step)
                self.writers.update(dict.fromkeys(step.outputs, step))
                for tensor in step.inputs:
                    self.readers[tensor].append(step)
        self.previous, self.following = self._nearest(steps), self._nearest(steps[::-1])[::-1]

    def _nearest(self, steps: list[Draft]) -> list[list[str]]:
        """For each step, the nodes of the nearest earlier one that is more than a move."""
        found, latest = [], list[str]()
        for step in steps:
            found.append(latest)
            if step.class_ not in MOVER_CLASSES or self.plugins.intersection(step.nodes):
                latest = step.nodes
        return found

    def assign(self, found: list[Evidence]) -> None:
        for position, (step, evidence) in enumerate(zip(self.steps, found, strict=True)):
            name = layer_names.parse(step.layer or "")
            if evidence.kind == "reformat":
                step.serves = self._reformatted(position, name)
            elif evidence.kind == "copy":
                self._copy(step, name.target)
            elif step.class_ not in MOVER_CLASSES and step.kind != "layer":
                continue
            elif step.nodes and all(
                self.op_types.get(node) in VIEWS | {"Slice", "Split", "Concat"} for node in step.nodes
            ):
                step.serves = self._neighbours(position, step)
            elif evidence.kind == "myelin" and not step.nodes and step.class_ in MOVER_CLASSES:
                step.serves = self.following[position] or self.previous[position]

    def _reformatted(self, position: int, name: layer_names.Name) -> list[str]:
        towards, away = (
            (self.following, self.previous) if name.side.endswith("Input") else (self.previous, self.following)
        )
        if name.side.startswith("Network"):
            return self._at_tensor(name.target, name.side.endswith("Input")) or towards[position]
        target = layer_names.parse(name.target)
        if target.kind == "foreign":
            # Next to a ForeignNode, it is the plugin on the other side that wants another format.
            ends = tuple(piece for end in target.pieces for piece in layer_names.fused_pieces(end))
            step, reading = self.steps[position], name.side == "Input"
            tensors = (step.inputs if reading else step.outputs)[:1]
            return (
                [node for node in away[position] if node in self.plugins]
                or towards[position]
                or [node for tensor in tensors for node in self._at_tensor(tensor, reading)]
                or self.resolver.nodes(ends)
            )
        steps = self.of_layer.get(layer_names.bare(name.target))
        return steps[0].nodes if steps else self.resolver.nodes(target.pieces)

    def _at_tensor(self, tensor: str, reading: bool) -> list[str]:
        graph = self.graph
        if graph and reading:
            return [graph.names[node] for node in graph.workers(graph.consumers.get(tensor, []), graph.after)]
        if graph and tensor in graph.producer:
            return [graph.names[node] for node in graph.workers([graph.producer[tensor]], graph.before)]
        if reading:
            return [node for step in self.readers.get(tensor, []) for node in step.nodes]
        if tensor in self.writers:
            return self.writers[tensor].nodes
        return self.resolver.nodes((OUTPUT.sub("", tensor),)) if not graph and OUTPUT.search(tensor) else []

    def _copy(self, step: Draft, tensor: str) -> None:
        """`T copy` puts a tensor into its place in a Concat.

        The graph names that Concat; the neighbouring step may not.
        """
        graph = self.graph
        if graph and not graph.is_tensor(tensor):
            tensor = COUNTER.sub("", tensor)
        step.serves = self._at_tensor(tensor, reading=False)
        if graph and (concats := _concats(graph, tensor)):
            concat = concats[min(self.copies[tensor], len(concats) - 1)]
            self.copies[tensor] += not step.continues
            if not step.nodes:
                step.nodes = [graph.names[concat]]
                step.inferred = step.nodes if len(concats) > 1 else []
            step.serves = step.serves or [graph.names[node] for node in graph.workers(graph.after[concat], graph.after)]

    def _neighbours(self, position: int, step: Draft) -> list[str]:
        """A slice is copied for what reads it. If a plugin lies on either side, it is for that plugin."""
        graph = self.graph
        if graph is None:
            readers = [node for tensor in step.outputs for node in self._at_tensor(tensor, reading=True)]
            return readers or [node for node in self.following[position] if node in self.plugins]
        members = [graph.index[node] for node in step.nodes if node in graph.index]
        users = [
            user for node in members for tensor in graph.nodes[node].outputs for user in graph.consumers.get(tensor, [])
        ]
        after = [graph.names[node] for node in graph.workers(users, graph.after) if node not in members]
        before = [
            graph.names[node] for node in graph.workers((n for m in members for n in graph.before[m]), graph.before)
        ]
        return (
            [node for node in after if node in self.plugins]
            or [node for node in before if node in self.plugins]
            or after
        )


def _concats(graph: Graph, tensor: str) -> list[int]:
    readers = graph.workers(graph.consumers.get(tensor, []), graph.after)
    return [node for node in readers if graph.ops[node] == "Concat"]
