"""What a group has to do, however it is known."""

import math
from dataclasses import dataclass

from traceq.common.dtypes import BITS
from traceq.results import Dims, Precision, Tensor


@dataclass(frozen=True)
class Work:
    """Of one run of a group. None is unknown."""

    flops: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    shapes: str | None = None


def sides(tensor: Tensor | None) -> tuple[int, ...] | None:
    """Its dimensions, if all are known."""
    if tensor is None or tensor.dims is None:
        return None
    known = tuple(side for side in tensor.dims if isinstance(side, int))
    return known if len(known) == len(tensor.dims) else None


def elements(tensor: Tensor | None) -> int | None:
    known = sides(tensor)
    return None if known is None else math.prod(known)


def written(dims: Dims | None) -> str | None:
    return "×".join("?" if side is None else str(side) for side in dims) if dims else None


def bits_of(precision: Precision) -> int:
    return BITS["fp32" if precision == "tf32" else precision]
