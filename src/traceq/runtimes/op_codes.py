"""Operators spelled in Myelin's codes, as in __myl_FcAddDivErfAddMulMul: the evidence that the matcher works from.

Codes are cut to three letters, as the oldest versions cut them. Other hints, such as the words in a Myelin op's name
or the operator of one of ONNX Runtime's fused nodes, are put into the same codes.
"""

import re
from functools import lru_cache

NORM = "Mea Sub Mul Mea Add Sqr Div Mul Mul Add"
SOFTMAX = "Max Sub Exp Sum Div Mul"
GELU = "Div Erf Add Mul Mul"
GELU_TANH = "Mul Mul Add Mul Tan Add Mul Mul"

# How each operator may be spelled; any other goes by its first three letters.
SPELLINGS = {
    op: [tuple(spelling.split()) for spelling in spelled.split("|")]
    for ops, spelled in {
        "MatMul Einsum MatMulInteger": "Fc",
        "Gemm": "Fc Add",
        "Conv ConvTranspose": "Cor Add|Dec Add",
        "LayerNormalization": NORM,
        "InstanceNormalization": f"Ino|{NORM}",
        "GroupNormalization": f"Gno|{NORM}",
        "RMSNormalization": "Mul Mea Add Sqr Div Mul Mul",
        "BatchNormalization": "Mul Add|Sub Div Mul Add|Sub Mul Add",
        "Softmax": SOFTMAX,
        "LogSoftmax": "Max Sub Exp Sum Log Sub",
        "Attention": f"Fc {SOFTMAX} Fc",
        "Gelu": f"{GELU}|{GELU_TANH}",
        "Sigmoid": "Sig|Neg Exp Add Div|Mul Tan Mul Add",
        "Relu": "Rel|Max",
        "LeakyRelu PRelu": "Lea|Mul Lt Sel|Mul Max",
        "Clip": "Max Min|Min Max",
        "HardSigmoid": "Mul Add Min Max|Mul Add Max Min",
        "HardSwish": "Mul Add Min Max Mul|Mul Add Max Min Mul",
        "QuantizeLinear": "Mul Min Max Rou|Div Min Max Rou",
        "DequantizeLinear": "Mul",
        "Div": "Div Mul|Mul",
        "Reciprocal": "Div|Rec",
        "Pow": "Pow|Mul Mul",
        "Sum": "Add Add",
        "ReduceMean GlobalAveragePool": "Mea",
        "ReduceSum": "Sum",
        "ReduceMax": "Max",
        "ReduceMin": "Min",
        "ReduceL2": "Mul Sum Sqr",
        "MaxPool AveragePool GlobalMaxPool": "Poo",
        "ArgMax ArgMin": "Top",
        "Reshape Squeeze Unsqueeze Flatten": "Res",
        "Resize Upsample": "Resi|Res",
        "Split Pad": "Sli",
        "Expand Tile": "Rep",
        "Where": "Sel",
        "Range": "Iot",
        "Equal": "Eql",
        "Less": "Lt",
        "LessOrEqual": "Lte|Lt Eql Or",
        "Greater": "Gtr",
        "GreaterOrEqual": "Gte|Gtr Eql Or",
        "Identity Dropout": "Mov",
    }.items()
    for op in ops.split()
}
# The compiler adds these freely, so they are weak evidence.
SOFT = frozenset({"Res", "Tra", "Sli", "Con", "Rep", "Cas"})
# These belong to few operators, so they are strong evidence.
TELLING = frozenset({"Fc", "Cor", "Erf", "Exp", "Mea", "Tan", "Sqr", "Poo", "Resi", "Top", "Gat"})
COMPOSITES = {"Sil": "Sig Mul", "Gel": GELU, "Mov": "", "Etc": ""}

OF_CLASS = {"gemm": "Fc", "sparse_gemm": "Fc", "conv": "Cor", "attention": f"Fc {SOFTMAX} Fc", "pool": "Poo"}

GENERATED = re.compile(r"__myl_(?:bb\d{1,9}_\d{1,9}_)?([A-Z][A-Za-z]{0,2000})")


@lru_cache(maxsize=1 << 14)
def of_generated(name: str) -> tuple[str, ...] | None:
    """The codes in a generated kernel's or layer's name; None if it is not one."""
    if not (match := GENERATED.match(name)):
        return None
    codes = [word if word == "Resi" else word[:3] for word in re.findall("[A-Z][a-z]*", match[1])]
    return tuple(part for code in codes for part in COMPOSITES.get(code, code).split())


def of_words(pieces: tuple[str, ...]) -> tuple[str, ...]:
    """The idioms that TensorRT writes out in an op's name, in no fixed order."""
    words = {piece.partition("__mye")[0] for piece in pieces}
    gelu = [word for word in words if word.startswith("gelu_")]
    spelled = []
    if gelu:
        spelled.append(GELU_TANH if any("tanh" in word for word in gelu) else GELU)
    if any(piece.endswith("_pooling") and piece.startswith("__mye") for piece in pieces):
        spelled.append("Poo")
    if {"exp", "sum"} <= words:
        spelled.append(SOFTMAX)
    return tuple(" ".join(spelled).split())


def of_op(op_type: str) -> list[tuple[str, ...]]:
    return SPELLINGS.get(op_type) or [(op_type[:3],)]
