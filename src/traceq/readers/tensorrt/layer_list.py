"""The engine's layer list in a log: trtexec's --dumpLayerInfo, or the end of a verbose build."""

import re
from pathlib import Path

from traceq.readers.tensorrt.layer_json import onnx_nodes
from traceq.readers.tensorrt.tensor_text import tensor
from traceq.records.facts import Fact, Layer, LayerInfo
from traceq.results import Tensor

FORMAT = re.compile(r"(?:Format/)?Datatype: (.{1,200}?) \}")
OLD_TENSOR = re.compile(r" \((\w{3,9})(\[[-0-9,]{0,200}\])\)(?:, )?")


class LayerList:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lists: list[list[Layer]] = [[]]
        self.listing = False

    def feed(self, number: int, level: str, message: str) -> None:
        if message.startswith(("Layers:", "Engine Layer Information")):
            self.lists = [max(reversed(self.lists), key=_worth), []]
            self.listing = message.strip() == "Layers:"
        elif message.startswith("Name: ") and ", LayerType: " in message:
            self.lists[-1].append(_described(message))
        elif message.startswith("Layer(") and "): " in message:
            self.lists[-1].append(_described_before_10(message))
        elif self.listing and message.strip():
            self.listing = not level and not message.startswith(("Bindings:", "I/O Tensors:", "&&&&"))
            if self.listing and not (self.lists[-1] and self.lists[-1][0].type):
                self.lists[-1].append(Layer(message.strip()))

    def finish(self) -> list[Fact]:
        layers = max(reversed(self.lists), key=_worth)
        return [LayerInfo(self.path, layers)] if layers else []


def _worth(layers: list[Layer]) -> tuple[bool, ...]:
    """A log may list its engine twice; keep the later list unless the earlier says more."""
    return any(layer.nodes for layer in layers), any(layer.type for layer in layers), bool(layers)


def _described(message: str) -> Layer:
    name, _, rest = message.removeprefix("Name: ").partition(", LayerType: ")
    inputs, _, outputs = rest.partition(", Outputs: ")
    sides = inputs.partition(", Constants: ")[0], outputs
    taken, given = map(_format, sides)
    reads, writes = ([entry.partition(", ")[0] for entry in side.split("{ Name: ")[1:]] for side in sides)
    return Layer(
        name,
        rest.partition(",")[0],
        rest.partition(", TacticName: ")[2].partition(",")[0].strip() or None,
        onnx_nodes(rest.rpartition("Metadata: ")[2]),
        taken,
        given,
        reads,
        writes,
        input_tensors=_tensors(sides[0]),
        output_tensors=_tensors(outputs),
        constants=_tensors(inputs.partition(", Constants: ")[2]),
    )


def _tensors(side: str) -> tuple[Tensor, ...]:
    return tuple(
        tensor(entry.partition(", ")[0], entry.partition(", Dimensions: ")[2], _format(entry) or "")
        for entry in side.split("{ Name: ")[1:]
    )


def _format(tensors: str) -> str | None:
    match = FORMAT.search(tensors)
    return match[1].replace(", Format:", "") if match else None


def _described_before_10(message: str) -> Layer:
    kind, _, rest = message.removeprefix("Layer(").partition("): ")
    name, _, tensors = rest.partition(", Tactic: ")
    inputs, outputs = (OLD_TENSOR.split(side) for side in tensors.partition(", ")[2].rpartition(" -> ")[::2])
    taken, given = (side[1] if len(side) > 1 else None for side in (inputs, outputs))
    reads, writes = (tuple(map(tensor, side[::3], side[2::3], side[1::3])) for side in (inputs, outputs))
    return Layer(
        name, kind, None, [], taken, given, inputs[:-1:3], outputs[:-1:3], input_tensors=reads, output_tensors=writes
    )
