"""Shapes that are known in part. A side is a number, a name for an open one, or None."""

import math
from collections.abc import Mapping, Sequence

from traceq.results import Dims


def is_known(dims: Dims | None) -> bool:
    return dims is not None and all(isinstance(side, int) for side in dims)


def elements(dims: Dims | None) -> int | None:
    """None unless every side is known."""
    known = [side for side in dims or () if isinstance(side, int)]
    return math.prod(known) if is_known(dims) else None


def filled(dims: Dims | None, symbols: Mapping[str, int]) -> Dims | None:
    """With the open sides that have a value."""
    return dims and tuple(symbols.get(side, side) if isinstance(side, str) else side for side in dims)


def fits(first: Dims, second: Dims) -> bool:
    """Whether both can be true of one tensor."""
    return len(first) == len(second) and all(
        one == other
        for one, other in zip(first, second, strict=True)
        if isinstance(one, int) and isinstance(other, int)
    )


def common(shapes: Sequence[Dims | None]) -> Dims | None:
    """What holds for all of them."""
    ranked = [dims for dims in shapes if dims is not None]
    if len(ranked) < len(shapes) or len(set(map(len, ranked))) != 1:
        return None
    return tuple(sides[0] if len(set(sides)) == 1 else None for sides in zip(*ranked, strict=True))


def as_option(name: str, dims: Dims | None) -> str:
    """As --shape takes it, with N for each open side."""
    if dims is None:
        return f"{name}=NxNx…"
    return f"{name}=" + "x".join(str(side) if isinstance(side, int) else "N" for side in dims)
