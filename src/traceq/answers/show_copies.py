"""What the kernels and steps that only move data are there for."""

from collections.abc import Mapping

from traceq.records.nodes import NodeRecord
from traceq.records.steps import StepRecord

LOG_EVENTS = ("slice_copy", "concat_copy", "reformat")
GENERAL_COPY = (
    "TensorRT's own copy between tensors, which does none of the model's arithmetic. It runs for a Slice, Split, "
    "Concat or Reshape that could not be a view, and to change a tensor's layout or type."
)
KERNELS = {
    "copyvectorizedkernel": GENERAL_COPY,
    "copypackedkernel": GENERAL_COPY,
    "permutationkernel": "TensorRT's own copy that reorders a tensor's axes, for a Transpose or a change of layout.",
}
BY_OPERATOR = {
    "Concat": "a Concat's part could not be written in place, so it is copied into the whole",
    "Slice": "a Slice's reader cannot work on a view, so the part is copied out",
    "Split": "a Split's reader cannot work on a view, so the part is copied out",
    "Transpose": "a Transpose was not fused into a neighbour, so the data is reordered",
}


def about(kernel: str) -> str | None:
    return next((text for name, text in KERNELS.items() if name in kernel.lower()), None)


def reason(step: StepRecord, nodes: Mapping[str, NodeRecord]) -> str | None:
    if not step.work.moves_data:
        return None
    for_plugin = any(nodes[name].is_plugin for name in step.match.serves if name in nodes)
    if step.work.class_ == "reformat":
        change = f" ({step.label.conversion})" if step.label.conversion else ""
        whose = "a plugin takes" if for_plugin else "the layers on either side use"
        return f"{whose} another layout or type{change}"
    operators = [nodes[name].op_type for name in step.match.nodes if name in nodes]
    found = next((text for operator, text in BY_OPERATOR.items() if operator in operators), None)
    if found and for_plugin:
        return f"{found}; a plugin takes only whole tensors"
    if not found and {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"}.intersection(operators):
        return "a Reshape or Identity could not share its input's memory, so it is copied"
    return found
