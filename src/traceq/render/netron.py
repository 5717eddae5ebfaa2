"""A copy of the model with each node's time and kernels in its description, which Netron shows when the node is
clicked.
"""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from traceq.common.kernel_names import short
from traceq.common.units import duration
from traceq.errors import InputError
from traceq.graph.operators import name_of_unnamed
from traceq.render.sources import SourceNames
from traceq.results import Step, time_ns

MAX_MODEL = 2_000_000_000  # bytes. Protobuf holds 2 GiB, and the descriptions need some of that


def load(local: Path, path: Path) -> onnx.ModelProto:
    if local.stat().st_size > MAX_MODEL:
        raise InputError(
            path,
            "a model of over 2 GB in one file cannot be copied into a .onnx report. "
            "Export it with its weights as external data, or write a .html report",
        )
    try:
        return onnx.load(local, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(path, f"the onnx package cannot read this model ({error})") from None


def write(model: onnx.ModelProto, steps: list[Step], target: Path) -> None:
    total = sum(time_ns(step) or 0 for step in steps)
    files = SourceNames(source for step in steps for source in step.sources)
    own, served = defaultdict(list), defaultdict(list)
    for step in steps:
        for name in _with_calls(step.nodes):
            own[name].append(step)
        for name in _with_calls(step.serves):
            served[name].append(step)
    functions = {(function.domain, function.name) for function in model.functions}
    nodes = list(model.graph.node)
    for node in nodes:  # grows as it goes
        nodes += [inner for attribute in node.attribute for inner in attribute.g.node]
        name = node.name or name_of_unnamed(node.op_type, node.output)
        is_call = (node.domain, node.op_type) in functions
        key = f"{name}/" if is_call else name
        facts = _facts(key, own[key], served[key], total, files)
        if facts:
            node.doc_string = "\n".join(
                filter(None, (node.doc_string, *(f"traceq {key}: {value}" for key, value in facts.items())))
            )
    onnx.save(model, target, format="protobuf")


def _with_calls(names: Collection[str]) -> set[str]:
    """A function is drawn once for all its calls, so the time of `/call/inner` also goes to `/call/`."""
    return {name[: at + 1] for name in names for at, letter in enumerate(name) if letter == "/"}.union(names)


def _is_part(node: str, name: str) -> bool:
    return node.startswith(name) if name.endswith("/") else node == name


def _facts(name: str, own: list[Step], served: list[Step], total: int, files: SourceNames) -> dict[str, str]:
    facts = {}
    if ns := sum(time_ns(step) or 0 for step in own):
        others = sum(not _is_part(node, name) for node in {node for step in own for node in step.nodes})
        facts["time"] = f"{duration(ns)}, {ns / total:.1%}" + (f", together with {others} more nodes" if others else "")
    if own:
        facts["kernels"] = ", ".join(dict.fromkeys(short(step.name) for step in own))
        facts["evidence"] = "inferred from the graph" if all(name in step.inferred for step in own) else "named"
        if own[0].module:
            facts["module"] = own[0].module
        if sources := [source for step in own for source in step.sources]:
            facts["source"] = files.brief(sources)
    if served:
        facts["overhead"] = (
            f"{len(served)} × {served[0].class_}, {duration(sum(step.own_ns or 0 for step in served) or None)}"
        )
    return facts
