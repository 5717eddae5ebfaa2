"""Whether the same nodes work on other operands in two runs: in another precision, or of another size."""

import math
from collections.abc import Iterable

from traceq.diff.step_groups import Group, Matching, Steps
from traceq.records.steps import PRODUCTS, StepRecord
from traceq.results import Tensor


def have_other_precision(group: Group) -> bool:
    """Products decide, where there are any: the kernels around them show their types in some files only."""
    base, new = _working(group.base), _working(group.new)
    if any(step.work.class_ in PRODUCTS for step in (*base, *new)):
        base, new = ([step for step in steps if step.work.class_ in PRODUCTS] for steps in (base, new))
    if _kernels(base) and _kernels(base) == _kernels(new):  # whatever an older baseline made of their names
        return False
    before, after = ({kind for step in steps for kind in step.work.possible_precisions} for steps in (base, new))
    if not before or not after or not before.isdisjoint(after):
        return False
    return not (_may_be_output_type(base, new) or _may_be_output_type(new, base))


def _working(steps: Steps) -> list[StepRecord]:
    return [step for step in steps if step.timing.typical and step.work.role == "compute" and step.kind != "memset"]


def _kernels(steps: list[StepRecord]) -> list[str]:
    """Those whose names carry their types, as a product's do."""
    return sorted(step.name for step in steps if step.kind == "kernel" and step.work.class_ in PRODUCTS)


def _may_be_output_type(older: list[StepRecord], newer: list[StepRecord]) -> bool:
    """A baseline of the first release keeps no types, and may give a layer that of its output as its precision."""
    written = {dtype for step in newer if not step.label.tactic for dtype in step.work.output_types}
    return all(step.kind == "layer" and not step.work.output_types and step.work.precision in written for step in older)


def have_other_shape(group: Group, matching: Matching) -> bool:
    """By counts of elements, and only for the very same nodes: two builds fold axes and cut fusions differently."""
    base, new = _working(group.base), _working(group.new)
    nodes = [
        {side.key(node) for step in steps for node in step.match.nodes}
        for steps, side in ((base, matching.base), (new, matching.new))
    ]
    if not base or len(base) != len(new) or nodes[0] != nodes[1] or base[0].label.runtime != new[0].label.runtime:
        return False
    read = [_sizes(steps[0].label.input_tensors) for steps in (base, new)]
    written = [_sizes(steps[-1].label.output_tensors) for steps in (base, new)]
    return all(read) and all(written) and read[0] != read[1] and max(written[0]) != max(written[1])


def _sizes(tensors: Iterable[Tensor]) -> set[int]:
    """Empty if any is unknown."""
    sizes = set()
    for tensor in tensors:
        sides = [side for side in tensor.dims or () if isinstance(side, int)]
        if tensor.dims is None or len(sides) < len(tensor.dims):
            return set()
        sizes.add(math.prod(sides))
    return sizes
