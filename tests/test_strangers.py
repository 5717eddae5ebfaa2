"""Attribution on models from elsewhere, and the warning for a model that is not the engine's."""

from functools import cache

import onnx
import pytest
from support import codes, model, real, steps_of

import traceq

GEMM = "sm80_xmma_gemm_f16f16_f16f32_f32_tn_n_tilesize64x64x64_execute_kernel_trt"
PRODUCTS = ("gemm", "conv", "attention")
OWN_MODEL = [
    *("vit", "vit_script", "vit_deeper", "vit_wider", "decoder", "llama", "distilbert", "swin"),
    *("vit.detailed", "vit.graph_node", "vit.rebuild", "decoder.growing", "segmenter.graph_node"),
    *("segmenter", "segmenter_odd", "resnet_float", "resnet_qdq", "resnet_qdq_naive"),
]
WITH_LAYER_FILES = ["vit", "decoder", "segmenter", "segmenter_odd", "resnet_qdq_naive"]


@cache
def opened(trace, onnx_name=None, beside=()):
    files = [real(f"{trace}.{suffix}") for suffix in ("sqlite", *beside)]
    return traceq.open(*files, onnx=real(f"{onnx_name or trace.partition('.')[0]}.onnx"))


def step_of(run, node):
    return next(step for step in steps_of(run) if node in step.nodes and step.kind == "kernel")


@pytest.mark.parametrize(
    ("name", "beside"),
    [*((name, ()) for name in OWN_MODEL), *((name, ("layers.json", "profile.json")) for name in WITH_LAYER_FILES)],
)
def test_little_is_unknown_and_products_go_to_kernels_that_multiply(name, beside):
    run = opened(name, beside=beside)
    query = "SELECT node FROM nodes WHERE op_type IN ('MatMul', 'Gemm', 'Conv')"
    products = {row["node"] for row in run.sql(query).to_pylist()}
    if name == "llama":
        products -= {"node_matmul"}  # the rotary angles, which are constant
    kernels = [step for step in steps_of(run) if step.kind == "kernel"]

    assert run.attribute().engines[0].coverage.unknown <= 0.02
    assert "poor-fit" not in codes(run.attribute().notes)
    assert products
    assert products - {node for step in kernels if step.class_ in PRODUCTS for node in step.nodes} == set()
    assert products & {node for step in kernels if step.class_ not in PRODUCTS for node in step.nodes} == set()


def test_fused_shuffles_keep_their_counters():
    assert set(step_of(opened("vit"), "node_permute_1").nodes) == {
        *("node_view_3", "node_permute_1", "node_Slice_87", "node_Slice_91", "node_Slice_95")
    }
    assert step_of(opened("decoder"), "node_view_1").nodes == ["node_view_1", "node_transpose_1"]


def test_merged_siblings_are_found_behind_a_memset_with_their_biases():
    assert set(step_of(opened("distilbert"), "node_MatMul_27").inferred) == {
        *("node_MatMul_27", "node_MatMul_35", "node_MatMul_43", "node_linear", "node_linear_1", "node_linear_2")
    }


def test_a_kernel_name_that_is_cut_short_gets_its_softmax_and_no_other_branch():
    run, attention = opened("swin"), "/model/encoder/layers.0/blocks.1/attention"

    assert step_of(run, f"{attention}/Add_1").inferred == [f"{attention}/Softmax"]
    assert step_of(run, f"{attention}/v_proj/Add").class_ == "gemm"


def test_a_slice_that_takes_a_later_splits_name_stays_with_its_own(trace, tmp_path):
    nodes = [("split", "Split", ["x"]), ("linear", "MatMul", ["split", "w"]), ("split_1", "Split", ["linear"])]
    trace.foreign(
        [
            ("split_slice+split_1_slice", "__myl_bb0_2_SliSli"),
            ("linear_matrix_multiply", GEMM),
            ("split_1_2_slice+split_1_3_slice", "__myl_bb0_1_SliSli"),
        ]
    )

    run = trace.open(onnx=model(tmp_path / "m.onnx", nodes))

    assert [step.nodes for step in steps_of(run)] == [["split"], ["linear"], ["split_1"]]


@pytest.mark.parametrize(
    ("name", "other"), [("distilbert", "vit"), ("vit_deeper", "vit"), ("vit", "vit_deeper"), ("decoder", "llama")]
)
def test_another_model_with_the_same_counters_fits_poorly(name, other):
    assert "poor-fit" in codes(opened(name, other).attribute().notes)


@pytest.mark.parametrize(
    ("name", "swaps"),
    [
        ("vit", {"MatMul": "Add"}),
        ("vit", {"Add": "Max"}),
        ("decoder", {"MatMul": "Mul"}),
        ("segmenter", {"Conv": "Relu"}),
        ("segmenter", {"Conv": "Mul"}),
        ("segmenter", {"Resize": "Conv", "Softmax": "Conv"}),
    ],
)
def test_the_same_names_with_other_operators_fit_poorly(name, swaps, tmp_path):
    changed = onnx.load(real(f"{name}.onnx"), load_external_data=False)
    for node in changed.graph.node:
        node.op_type = swaps.get(node.op_type, node.op_type)
    (tmp_path / "m.onnx").write_bytes(changed.SerializeToString())

    run = traceq.open(real(f"{name}.sqlite"), onnx=tmp_path / "m.onnx")

    assert "poor-fit" in codes(run.attribute().notes)
