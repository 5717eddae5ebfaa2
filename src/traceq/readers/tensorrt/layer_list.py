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
    before, _, outputs = rest.partition(", Outputs: ")
    inputs, _, constants = before.partition(", Constants: ")
    read, written = _tensors(inputs), _tensors(outputs)
    return Layer(
        name,
        type=rest.partition(",")[0],
        tactic=rest.partition(", TacticName: ")[2].partition(",")[0].strip() or None,
        nodes=onnx_nodes(rest.rpartition("Metadata: ")[2]),
        input_format=_format(inputs),
        output_format=_format(outputs),
        inputs=[entry.name for entry in read],
        outputs=[entry.name for entry in written],
        input_tensors=read,
        output_tensors=written,
        constants=_tensors(constants),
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
    inputs, _, outputs = tensors.partition(", ")[2].rpartition(" -> ")
    (input_format, read), (output_format, written) = _old_tensors(inputs), _old_tensors(outputs)
    names = [entry.name for entry in read], [entry.name for entry in written]
    return Layer(name, kind, None, [], input_format, output_format, *names, input_tensors=read, output_tensors=written)


def _old_tensors(side: str) -> tuple[str | None, tuple[Tensor, ...]]:
    """The first one's type, and the tensors, of a text such as `x (Half[1,3]), y (Float[1])`."""
    cells = OLD_TENSOR.split(side)
    names, types, dims = cells[::3], cells[1::3], cells[2::3]
    return next(iter(types), None), tuple(map(tensor, names, dims, types))
