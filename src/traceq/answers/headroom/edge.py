"""A group's work by the model: its nodes' products, and the tensors that cross its edge.

Every doubt is settled towards fewer bytes, so that a floor stays a floor. Nodes that no step claims cost nothing or
are fused somewhere, so a tensor is followed through them to its smallest form. With only the Conv claimed:

    int8 ─ Dequantize ─ fp32 ─ Conv ─ fp32 ─ Relu ─ Quantize ─ int8      it reads and writes a byte an element
"""

from collections import defaultdict
from collections.abc import Sequence

from traceq.answers.headroom.groups import TimedGroup
from traceq.answers.headroom.work import Work, bits_of, elements, written
from traceq.common.dtypes import BITS
from traceq.graph.dataflow import READ_ONLY_SHAPE, Graph
from traceq.graph.operators import MOVERS, QUANTISERS, VIEWS, is_plugin
from traceq.records.sizes import ModelSizes
from traceq.records.steps import StepRecord

# These read no more of their first input than they write.
SELECTORS = frozenset({"Slice", "Gather", "GatherElements", "GatherND", "Resize", "GridSample", "RoiAlign", "Pad"})
REACH = 8  # unclaimed nodes that a tensor is followed through


class UnknownShapeError(Exception):
    pass


class Edges:
    """`float_bits` is the width in which the engine keeps the model's floats; None if it keeps the model's types."""

    def __init__(self, graph: Graph, sizes: ModelSizes, groups: Sequence[TimedGroup], float_bits: int | None) -> None:
        self._graph, self._sizes, self._float_bits = graph, sizes, float_bits
        # A layer's name may include nodes that only prepare its weights, which the builder ran.
        live = {name: node for name, node in graph.index.items() if graph.live[node]}
        self._members = [{live[name] for name in group.nodes if name in live} for group in groups]
        self._groups = groups
        self._claims: dict[int, list[int]] = defaultdict(list)  # by node, its groups in the order that they run
        for place, members in enumerate(self._members):
            for node in members:
                self._claims[node].append(place)

    def work(self, place: int) -> Work | None:
        """None if the group has nothing to do with this model."""
        group, members = self._groups[place], self._members[place]
        if not members:
            serves = any(node in self._graph.index for node in group.main.match.serves)
            return self._overhead(group) if serves else None
        products = [self._sizes.products[node] for node in group.nodes if node in self._sizes.products]
        flops: int | None = sum(product.flops or 0 for product in products)
        if any(product.flops is None for product in products) or any(is_plugin(self._graph.ops[n]) for n in members):
            flops = flops if products and all(product.flops for product in products) else None
        inputs, outputs = self._inputs(members), self._outputs(place)
        if products:
            shapes = max(products, key=lambda product: product.flops or 0).shapes
        else:
            shapes = self._largest([tensor for tensor in (*outputs, *inputs) if tensor])
        precision = group.main.work.precision if products else None
        bits = bits_of(precision) if precision and self._float_bits else self._float_bits
        try:
            read = sum(self._stored(tensor, bits, REACH) * self._needed(tensor, place) for tensor in inputs)
            # An 8-bit product whose result is not quantised writes the engine's floats.
            wide_bits = bits if bits and bits >= BITS["fp16"] else self._float_bits
            wrote = sum(self._kept(tensor, wide_bits, REACH) for tensor in outputs)
        except UnknownShapeError:
            return Work(flops, shapes=shapes)
        return Work(flops, round(read / 8), round(wrote / 8), shapes)

    def _inputs(self, members: set[int]) -> list[str]:
        """Without those that only come back in through a node that no step claims."""
        graph = self._graph
        inside = members | graph.reach(
            members, graph.after, lambda node: node not in self._claims, REACH * len(members)
        )
        nodes = [graph.nodes[node] for node in sorted(members) if graph.ops[node] not in READ_ONLY_SHAPE]
        tensors = dict.fromkeys(tensor for node in nodes for tensor in node.inputs if tensor)
        return [tensor for tensor in tensors if graph.producer.get(tensor) not in inside]

    def _outputs(self, place: int) -> list[str]:
        """A node that takes several groups gives its results in the last."""
        finished = [node for node in sorted(self._members[place]) if self._claims[node][-1] == place]
        tensors = (tensor for node in finished for tensor in self._graph.nodes[node].outputs if tensor)
        return [tensor for tensor in tensors if self._leaves(tensor, place, REACH)]

    def _readers(self, tensor: str) -> list[int]:
        return [node for node in self._graph.consumers.get(tensor, ()) if self._graph.live[node]]

    def _leaves(self, tensor: str, place: int, reach: int) -> bool:
        if tensor in self._graph.model.outputs or not reach:
            return True
        for node in self._readers(tensor):
            if node in self._members[place]:
                continue
            outputs = self._graph.nodes[node].outputs
            if node in self._claims or any(self._leaves(output, place, reach - 1) for output in outputs):
                return True
        return False

    def _elements(self, tensor: str) -> int:
        if (count := elements(self._sizes.tensors.get(tensor))) is None:
            raise UnknownShapeError
        return count

    def _bits(self, tensor: str, float_bits: int | None) -> int:
        count, dtype = self._elements(tensor), self._sizes.tensors[tensor].dtype
        if dtype is None:
            raise UnknownShapeError
        if float_bits and dtype in ("fp64", "fp32", "fp16", "bf16"):
            return count * float_bits
        return count * (min(BITS[dtype], BITS["int32"]) if float_bits else BITS[dtype])

    def _stored(self, tensor: str, float_bits: int | None, reach: int) -> int:
        """The bits of the smallest form that an input may be read from."""
        graph, producer = self._graph, self._graph.producer.get(tensor)
        try:
            bits = self._bits(tensor, float_bits)
        except UnknownShapeError:
            if producer is not None and not graph.live[producer]:  # shape arithmetic, which no kernel reads
                return 0
            raise
        if producer is None or producer in self._claims or not reach:
            return bits
        sources = [source for source in graph.nodes[producer].inputs if source]
        if not sources or graph.ops[producer] in READ_ONLY_SHAPE:
            return bits
        try:
            return min(bits, sum(self._stored(source, float_bits, reach - 1) for source in sources[:3]))
        except UnknownShapeError:
            return bits

    def _kept(self, tensor: str, float_bits: int | None, reach: int) -> int:
        """The bits of the smallest form that an output may be written in."""
        bits, readers = self._bits(tensor, float_bits), self._readers(tensor)
        if not reach or not readers or tensor in self._graph.model.outputs or any(n in self._claims for n in readers):
            return bits
        try:
            forms = [[self._kept(out, float_bits, reach - 1) for out in self._graph.nodes[n].outputs] for n in readers]
        except UnknownShapeError:
            return bits
        return min(bits, max(map(sum, forms)))

    def _needed(self, tensor: str, place: int, reach: int = REACH) -> float:
        """The share of a tensor that the group reads."""
        graph, share = self._graph, 0.0
        for node in self._members[place].intersection(graph.consumers.get(tensor, ())):
            op, output = graph.ops[node], graph.nodes[node].outputs[0]
            is_first = graph.nodes[node].inputs[0] == tensor
            if is_first and op in SELECTORS:
                share += self._elements(output) / max(self._elements(tensor), 1)
            elif is_first and (product := self._sizes.products.get(graph.names[node])):
                share += product.read_share
            elif op in MOVERS and len(self._claims[node]) > 1:  # each of its groups moves a part
                share += 1 / len(self._claims[node])
            elif reach and op in VIEWS | QUANTISERS | {"Transpose"} and not self._leaves(output, place, REACH):
                share += self._needed(output, place, reach - 1) or 1
            else:
                return 1
        return min(share, 1)

    def _largest(self, tensors: list[str]) -> str | None:
        known = [self._sizes.tensors[name] for name in tensors if name in self._sizes.tensors]
        flowing = [tensor for tensor in known if tensor.name not in self._graph.model.weights]
        return written(max(flowing, key=lambda tensor: elements(tensor) or 0).dims) if flowing else None

    def _overhead(self, group: TimedGroup) -> Work:
        """Each of its layers moves one tensor of the node that it serves, which must be beyond doubt."""
        read = wrote = 0
        moved = []
        for step in (step for step in group.steps if not step.label.same_range_as_previous):
            tensors = self._may_move(step)
            if len({elements(self._sizes.tensors.get(tensor)) for tensor in tensors}) != 1:
                return Work(0)
            model = self._graph.model
            try:
                read += min(self._bits(t, None if t in model.inputs else self._float_bits) for t in tensors)
                wrote += min(self._bits(t, None if t in model.outputs else self._float_bits) for t in tensors)
            except UnknownShapeError:
                return Work(0, shapes=self._largest(tensors))
            moved += tensors
        if not moved:
            return Work(0)
        return Work(0, round(read / 8 / group.repeats), round(wrote / 8 / group.repeats), self._largest(moved))

    def _may_move(self, step: StepRecord) -> list[str]:
        graph, layer = self._graph, step.label.layer or ""
        served = [graph.index[node] for node in step.match.serves if node in graph.index]
        inputs = [tensor for node in served for tensor in graph.data[node]]
        outputs = [tensor for node in served for tensor in graph.nodes[node].outputs]
        if "{ForeignNode" in layer:  # its name does not say which of the region's tensors it is
            inputs += self._floats(graph.model.inputs) if set(inputs) & set(graph.model.inputs) else []
            outputs += self._floats(graph.model.outputs) if set(outputs) & set(graph.model.outputs) else []
        if "for Input Tensor" in layer:
            return self._floats(inputs)
        return self._floats(outputs if "for Output Tensor" in layer else inputs + outputs)

    def _floats(self, tensors: list[str]) -> list[str]:
        """Without indices and masks, which are never reformatted."""
        known = self._sizes.tensors
        return [name for name in tensors if name not in known or known[name].dtype not in ("int64", "int32", "bool")]
