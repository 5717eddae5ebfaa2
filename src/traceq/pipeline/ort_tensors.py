"""The tensors of ONNX Runtime's nodes, by its profile, which gives them no names."""

from collections import defaultdict
from collections.abc import Iterable

from traceq.common import dtypes
from traceq.records.facts import OrtEvent
from traceq.results import Tensor

Tensors = tuple[Tensor, ...]


def by_node(runs: Iterable[list[OrtEvent]]) -> dict[str, tuple[Tensors, Tensors]]:
    """Inputs and outputs. A side that differs from run to run is unknown."""
    distinct: dict[str, dict[object, OrtEvent]] = defaultdict(dict)
    for nodes in runs:
        for node in nodes:
            distinct[node.name][node.input_shapes, node.output_shapes] = node
    found = {}
    for name, by_shapes in distinct.items():
        events = list(by_shapes.values())
        inputs = _tensors(events[0].input_types, [event.input_shapes for event in events])
        found[name] = inputs, _tensors(events[0].output_types, [event.output_shapes for event in events])
    return found


def _tensors(types: tuple[str, ...], shapes_by_run: list[tuple[str, ...]]) -> Tensors:
    shapes_by_tensor = zip(*shapes_by_run, strict=False)
    return tuple(
        Tensor("", _dims(shapes), dtypes.named_in(kind)) for kind, shapes in zip(types, shapes_by_tensor, strict=False)
    )


def _dims(shapes: tuple[str, ...]) -> tuple[int | None, ...] | None:
    sides = [shape.split("x") if shape else [] for shape in shapes]
    if len(set(map(len, sides))) > 1:
        return None
    return tuple(
        int(seen[0]) if len(set(seen)) == 1 and seen[0].isdigit() else None for seen in zip(*sides, strict=True)
    )
