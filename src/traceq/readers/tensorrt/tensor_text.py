"""A tensor, from the words that TensorRT describes it in."""

import re
from functools import lru_cache

from traceq.common import dtypes
from traceq.results import Dims, Tensor

DIMS = re.compile(r"\[([-0-9, ]{0,400})\]")
SIDE = re.compile(r"-?[0-9]+")
WIDTHS = {"two": 2, "four": 4, "eight": 8, "sixteen": 16, "thirty-two": 32, "sixty-four": 64}
VECTORISED = re.compile(r"([a-z-]{3,10}) wide channel vectorized")
MULTIPLE = re.compile(r"channel % ([0-9]{1,3})")


def tensor(name: str, dims: str, description: str) -> Tensor:
    """`dims` begins like "[1,3,-1]". `description` is like "Half" or "Row major linear FP32"."""
    return Tensor(name, _dims(dims), dtypes.named_in(description), _layout(description))


def _dims(text: str) -> Dims | None:
    listed = DIMS.match(text)
    if not listed:
        return None
    return tuple(None if side.startswith("-") else int(side) for side in SIDE.findall(listed[1]))


@lru_cache(maxsize=1 << 10)
def _layout(description: str) -> str | None:
    """By the names of TensorRT's TensorFormat: linear, chw32, hwc8. One that is not known keeps its words."""
    text = description.lower()
    if (vectorised := VECTORISED.search(text)) and vectorised[1] in WIDTHS:
        return f"chw{WIDTHS[vectorised[1]]}"
    if "channel major" in text:
        multiple = MULTIPLE.search(text)
        return f"hwc{multiple[1]}" if multiple else "hwc"
    if "row major" in text and not vectorised:
        return "linear"
    return description if " " in description else None
