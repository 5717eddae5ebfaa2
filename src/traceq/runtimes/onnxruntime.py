"""What ONNX Runtime's own operators do, and what it keeps on the CPU."""

from traceq.runtimes.op_codes import GELU, GELU_TANH, NORM, SOFTMAX

CPU_PROVIDER = "CPUExecutionProvider"
INLINED = "_inlfunc_"  # before the name of a function, in the names of its nodes
WITHIN = " > "  # traceq's own: between an If or Loop and a name that ONNX Runtime made up within its body
# It keeps shape arithmetic on the CPU on purpose.
SHAPE_OPS = frozenset({
    "Shape", "Size", "Gather", "Unsqueeze", "Squeeze", "Concat", "Slice", "Cast", "Reshape", "Add", "Sub", "Mul", "Div",
    "Floor", "Ceil", "Equal", "Where", "Range", "Expand", "ConstantOfShape", "ReduceProd", "Min", "Max", "Transpose",
    "Split",
})  # fmt: skip
IDLE_OPS = frozenset({"Reshape", "MemcpyToHost", "MemcpyFromHost"})  # they compute nothing

# What its fused nodes do, beyond any node that their names give.
CODES_OF_OPERATOR = {
    "SkipLayerNormalization": f"Add {NORM}",
    "SkipSimplifiedLayerNormalization": "Add Mul Mea Add Sqr Div Mul Mul",
    "LayerNormalization": NORM,
    "SimplifiedLayerNormalization": "Mul Mea Add Sqr Div Mul Mul",
    "EmbedLayerNormalization": f"Gat Gat Gat Add Add {NORM}",
    "Gelu": GELU,
    "BiasGelu": f"Add {GELU}",
    "FastGelu": GELU_TANH,
    "QuickGelu": "Sig Mul",
    "BiasSoftmax": f"Add {SOFTMAX}",
    "Attention": f"Fc Add Fc Add Fc Add Fc {SOFTMAX} Fc",
    "MultiHeadAttention": f"Fc {SOFTMAX} Fc",
}
CODES_OF_FUSION = {"MatMulAddFusion": "Fc Add", "MatMulScaleFusion": "Fc Mul", "GemmSumFusion": "Fc Add"}


def codes(name: str, op_type: str) -> tuple[str, ...]:
    """One of its nodes, spelled as op_codes.py spells operators."""
    fused = next((spelled for fusion, spelled in CODES_OF_FUSION.items() if fusion in name), "")
    return tuple(CODES_OF_OPERATOR.get(op_type, fused).split())
