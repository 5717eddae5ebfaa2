"""Element types, under one name each, however TensorRT, ONNX Runtime or ONNX spells them."""

import re
from functools import lru_cache
from typing import Literal, get_args

DType = Literal[
    "fp64", "fp32", "fp16", "bf16", "fp8", "fp4", "e8m0", "int64", "int32", "int16", "int8", "int4",
    "uint64", "uint32", "uint16", "uint8", "uint4", "bool",
]  # fmt: skip

DTYPES: tuple[DType, ...] = get_args(DType)
BITS: dict[DType, int] = {
    "fp64": 64, "fp32": 32, "fp16": 16, "bf16": 16, "fp8": 8, "fp4": 4, "e8m0": 8,
    "int64": 64, "int32": 32, "int16": 16, "int8": 8, "int4": 4,
    "uint64": 64, "uint32": 32, "uint16": 16, "uint8": 8, "uint4": 4, "bool": 8,
}  # fmt: skip
SPELLINGS: dict[str, DType] = {
    **{dtype: dtype for dtype in BITS},
    "double": "fp64", "float64": "fp64", "float": "fp32", "float32": "fp32", "tf32": "fp32",
    "half": "fp16", "float16": "fp16", "mlfloat16": "fp16", "bfloat16": "bf16", "boolean": "bool",
    "float8": "fp8", "fp8e4m3": "fp8", "e4m3": "fp8", "float8e4m3fn": "fp8", "float8e4m3fnuz": "fp8",
    "float8e5m2": "fp8", "float8e5m2fnuz": "fp8", "float8e8m0": "e8m0",
    "float4": "fp4", "fp4e2m1": "fp4", "float4e2m1": "fp4", "int4x2": "int4", "uint4x2": "uint4",
}  # fmt: skip
WORD = re.compile("[a-z0-9]+")


@lru_cache(maxsize=1 << 10)
def named_in(text: str) -> DType | None:
    """The type in "Half", "int64_t" or "Channel major FP16 format where channel % 8 == 0"."""
    return next((SPELLINGS[word] for word in WORD.findall(text.lower()) if word in SPELLINGS), None)


def bits_of(spelling: str) -> int:
    """In memory, so TF32 has 32."""
    return BITS[SPELLINGS[spelling]]
