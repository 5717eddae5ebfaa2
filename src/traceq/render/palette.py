"""Colours by class, from Okabe and Ito's palette for colour-blind readers. Kindred classes share one."""

FAMILIES = {
    "gemm": ("#0072b2", ("gemm", "sparse_gemm")),
    "conv": ("#56b4e9", ("conv",)),
    "attention, softmax": ("#009e73", ("attention", "softmax")),
    "norm, reduce, pool": ("#cc79a7", ("norm", "reduce", "pool")),
    "pointwise, fused": ("#f0e442", ("pointwise", "fused", "resize", "gather", "cast")),
    "copy, pad": ("#d55e00", ("copy", "pad")),
    "reformat": ("#e69f00", ("reformat",)),
    "other": ("#999999", ("comm", "dla", "other")),
}
COLOURS = {class_: colour for colour, classes in FAMILIES.values() for class_ in classes}
