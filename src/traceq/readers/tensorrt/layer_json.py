"""TensorRT's description of a layer, as layer-info files, verbose logs and NVTX payloads carry it."""

import json
from typing import Any

from traceq.readers.tensorrt.tensor_text import tensor
from traceq.records.facts import Layer
from traceq.records.sizes import Convolution
from traceq.results import Tensor

OPENING = "[ONNX Layer: "
FUNCTION = "Local Function: "


def onnx_nodes(metadata: str) -> list[str]:
    """Entries are joined by control characters, which a terminal may drop or spell out: go by the brackets."""
    names = []
    for entry in metadata.split(OPENING)[1:]:
        name, bracket, _ = entry.rpartition("]")
        if bracket:
            names.append(_with_calls(*name.split(" | ")))
    return list(dict.fromkeys(names))


def _with_calls(name: str, *properties: str) -> str:
    """`inner | /call (F)` is `/call/inner`, the innermost call first. Older parsers give only the function."""
    for text in properties:
        if text.startswith(FUNCTION):
            return f"{text.removeprefix(FUNCTION)}/{name}"
        call, bracket, _ = text.rpartition(" (")
        if bracket and text.endswith(")"):
            name = f"{call}/{name}"
    return name


def layer_from_json(entry: Any) -> Layer | None:
    if isinstance(entry, str):
        return Layer(entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("Name"), str):
        return None
    metadata = entry.get("Metadata") or entry.get("Layers") or ""
    read, written = _tensors(entry.get("Inputs")), _tensors(entry.get("Outputs"))
    return Layer(
        entry["Name"],
        type=_text(entry.get("LayerType")),
        tactic=_text(entry.get("TacticName")),
        nodes=onnx_nodes("".join(map(str, metadata)) if isinstance(metadata, list) else str(metadata)),
        input_format=_format(entry.get("Inputs")),
        output_format=_format(entry.get("Outputs")),
        inputs=[item.name for item in read],
        outputs=[item.name for item in written],
        input_tensors=read,
        output_tensors=written,
        constants=_tensors(entry.get("Constants")),
        convolution=_convolution(entry),
    )


def layer_from_payload(payload: str) -> Layer | None:
    """A range's payload is the layer's JSON or, in TensorRT 8.6, only its name again."""
    if not payload.lstrip().startswith("{"):
        return None
    try:
        return layer_from_json(json.loads(payload, strict=False))
    except (ValueError, RecursionError):
        return None


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def _tensors(entries: Any) -> tuple[Tensor, ...]:
    if not isinstance(entries, list):
        return ()
    return tuple(
        tensor(str(entry.get("Name")), str(entry.get("Dimensions")), _format([entry]) or "")
        for entry in entries
        if isinstance(entry, dict)
    )


def _convolution(entry: dict[str, Any]) -> Convolution | None:
    """A Conv fused with a pooling has the same keys behind "Conv"."""
    prefix = "Conv" if "ConvKernel" in entry else ""
    keys = ("Kernel", "Stride", "Dilation", "PrePadding", "PostPadding")
    kernel, stride, dilation, before, after = (_numbers(entry.get(prefix + key)) for key in keys)
    weights, rank = entry.get(f"{prefix}Weights"), len(kernel)
    if not rank or len(stride) != rank or min(*kernel, *stride) < 1 or not isinstance(weights, dict):
        return None
    padding = tuple(map(sum, zip(before, after, strict=False)))
    return Convolution(
        kernel,
        stride,
        dilation if len(dilation) == rank else (1,) * rank,
        padding if len(padding) == rank else (0,) * rank,
        tensor("", f"[{weights.get('Count')}]", str(weights.get("Type"))),
    )


def _numbers(value: Any) -> tuple[int, ...]:
    return tuple(value) if isinstance(value, list) and all(isinstance(item, int) for item in value) else ()


def _format(tensors: Any) -> str | None:
    if not isinstance(tensors, list) or not tensors or not isinstance(tensors[0], dict):
        return None
    parts = (_text(tensors[0].get(key)) for key in ("Format/Datatype", "Datatype", "Format"))
    return " ".join(part for part in parts if part) or None
