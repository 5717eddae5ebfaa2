"""ONNX Runtime: its CUDA graph mode, and the names that it makes up."""

import json
import random
import sqlite3
from contextlib import closing

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import codes, copy_of, onnx_runtime, opened, real, steps_of

import traceq

GRAPH_TRACE, GRAPH_PROFILE = "ort_vit_half.graph_node.sqlite", "ort_vit_half.graph_node.json"


def engine_of(run):
    (engine,) = run.summarize().engines
    return engine


@pytest.mark.parametrize(
    ("capture", "name"),
    [
        ("ort_vit.profiled", "vit"),
        ("ort_llama.profiled", "llama"),
        ("ort_decoder.profiled", "decoder"),
        ("ort_vit_half.graph_node", "vit_half"),
    ],
)
def test_every_launch_has_nodes_and_every_product_a_kernel(capture, name):
    run = opened(f"{capture}.sqlite", f"{capture}.json", onnx=name)
    steps = steps_of(run)
    graph = onnx.load(real(f"{name}.onnx"), load_external_data=False).graph
    products = {node.name for node in graph.node if node.op_type in ("MatMul", "Gemm", "Conv")}
    assert products <= {node for step in steps if step.class_ in ("gemm", "conv") for node in step.nodes}
    assert [step.layer for step in steps if not step.nodes] == []
    assert engine_of(run).model_fits


def test_fused_and_moved_nodes():
    steps = steps_of(opened("ort_vit.profiled.sqlite", "ort_vit.profiled.json", onnx="vit"))
    nodes = {step.layer: (step.nodes, step.inferred) for step in steps}
    assert nodes["node_MatMul_55/MatMulScaleFusion//MatmulTransposeFusion/"] == (
        ["node_Mul_51", "node_Mul_54", "node_MatMul_55"],
        ["node_Mul_51", "node_Mul_54"],
    )
    assert nodes["Transpose_token_141"] == (["node_permute"], ["node_permute"])


@pytest.mark.parametrize(("warmup", "steady"), [("0", 20), ("1", 20), ("100", 0)])
def test_eager_runs_are_never_the_figures_of_a_graph(warmup, steady):
    engine = engine_of(opened(GRAPH_TRACE, GRAPH_PROFILE, warmup=warmup))
    assert (engine.mode, engine.steady, engine.launches) == ("graph-node", steady, 169)
    assert engine.busy_ns.median == pytest.approx(1_966_000, rel=0.002)
    assert engine.span_ns.max < 2_200_000


def test_profile_of_a_graph_alone_times_the_replays_and_no_node():
    run = opened(GRAPH_PROFILE)
    assert engine_of(run).host_ns.median == pytest.approx(2_055_000, rel=0.01)
    assert {step.host_ns for step in steps_of(run)} == {None}
    assert "graph-level" in codes(run.summarize().notes)


@pytest.fixture
def traced_whole(tmp_path):
    """The same trace, as nsys writes it without --cuda-graph-trace=node."""
    path = copy_of(real(GRAPH_TRACE), tmp_path / "whole.sqlite")
    with closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS
            SELECT min(start) AS start, max(end) AS end, deviceId, contextId, streamId, correlationId, globalPid,
                2 AS graphId, 3 AS graphExecId
            FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE graphNodeId IS NOT NULL GROUP BY correlationId;
            DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE graphNodeId IS NOT NULL;
            DELETE FROM CUPTI_ACTIVITY_KIND_MEMSET WHERE graphNodeId IS NOT NULL;
            DELETE FROM CUPTI_ACTIVITY_KIND_MEMCPY WHERE graphNodeId IS NOT NULL;
            DROP TABLE CUDA_GRAPH_NODE_EVENTS;
        """)
    return path


def test_graph_traced_whole_takes_its_steps_from_an_eager_run(traced_whole):
    run = traceq.open(traced_whole, real(GRAPH_PROFILE), onnx=real("vit_half.onnx"))
    engine, steps = engine_of(run), steps_of(run)
    assert (engine.mode, engine.steady, engine.busy_ns) == ("graph", 20, None)
    assert engine.span_ns.max < 2_200_000
    assert len(steps) == 169
    assert all(step.nodes for step in steps)


@pytest.mark.parametrize("seed", range(3))
def test_profile_of_another_graph_run_is_refused(traced_whole, write, seed):
    """It has the same process id, as in a container, and its pace differs by a few percent."""
    events, dice = json.loads(real(GRAPH_PROFILE).read_text()), random.Random(seed)
    clock, last, moved = 0.0, 0, {}
    for moment in sorted({event["ts"] + length for event in events for length in (0, event["dur"])}):
        clock, last = clock + (moment - last) * dice.uniform(0.9, 1.1), moment
        moved[moment] = round(clock)
    for event in events:
        event["ts"], event["dur"] = moved[event["ts"]], moved[event["ts"] + event["dur"]] - moved[event["ts"]]
    profile = write(json.dumps(events), "other.json")
    for trace in (real(GRAPH_TRACE), traced_whole):
        with pytest.raises(traceq.TraceqError, match="not of the run"):
            traceq.open(trace, profile).summarize()


@pytest.mark.parametrize(
    ("name", "other", "nodes"),
    [
        ("unnamed", "mish", ["node_of_a", "node_of_b", "node_of_c", "node_of_y"]),
        ("mish", "unnamed", ["/toy/MatMul", *["/toy/act/Mish"] * 3, "/toy/MatMul_1", *["/toy/act_1/Mish"] * 3]),
    ],
)
def test_made_up_names_fit_their_model_and_no_other(name, other, nodes):
    profile = real(f"faults/runtimes/{name}.json")
    run = traceq.open(profile, onnx=real(f"faults/runtimes/{name}.onnx"))
    assert [step.nodes for step in steps_of(run)] == [[node] for node in nodes]
    assert engine_of(run).model_fits
    assert not engine_of(traceq.open(profile, onnx=real(f"faults/runtimes/{other}.onnx"))).model_fits


def profiled(folder, rows, named):
    """The steps of a real run on the CPU, as (layer, outputs of its nodes). A row is "output Operator inputs…"."""
    runtime = onnx_runtime()
    attributes = {
        "Constant": {"value_float": 2.0},
        "Transpose": {"perm": [0, 2, 1]},
        "GroupNormalization": {"num_groups": 2},
    }
    nodes = [
        helper.make_node(op, inputs, [output], output if named else "", **attributes.get(op, {}))
        for output, op, *inputs in map(str.split, rows)
    ]
    dice = np.random.default_rng(0)
    shapes = {"w": (8, 8), "b": (8,)}
    weights = sorted({name for node in nodes for name in node.input if name[0] in shapes})
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [2, 8, 8])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(dice.random(shapes[name[0]], np.float32), name) for name in weights],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10), folder / "m.onnx")
    options = runtime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    session = runtime.InferenceSession(folder / "m.onnx", options, providers=["CPUExecutionProvider"])
    session.run(None, {"x": np.ones((2, 8, 8), np.float32)})
    run = traceq.open(session.end_profiling(), onnx=folder / "m.onnx")
    assert engine_of(run).model_fits
    return [(step.layer, {node.removeprefix("node_of_") for node in step.nodes}) for step in steps_of(run)]


@pytest.mark.parametrize("named", [True, False])
def test_inlined_operators_on_parallel_branches(tmp_path, named):
    rows = [
        *("two Constant", "p Tanh x", "q Erf x", "Mul Mul x x"),
        *("m1 Mish p", "twin Mish p", "m2 Mish q", "h HardSwish Mul"),
        *("sum Sum m2 h m1 twin", "g GroupNormalization sum b1 b2", "y Mish g"),
    ]
    steps = profiled(tmp_path, rows, named)
    starts = [at for at, (layer, _) in enumerate(steps) if layer.startswith("Softplus")]
    found = {steps[at - 1][1].pop(): [nodes for _, nodes in steps[at : at + 3]] for at in starts[:2]}
    assert found == {"p": [{"m1"}] * 3, "q": [{"m2"}] * 3}
    assert [nodes for _, nodes in steps[-3:]] == [{"y"}] * 3
    assert [nodes for layer, nodes in steps if layer.startswith(("HardSigmoid", "Sqrt"))] == [{"h"}, {"g"}]


def test_fused_nodes_are_the_same_with_and_without_names(tmp_path):
    rows = [
        "two Constant",
        *(row for n in "qkv" for row in (f"{n}0 MatMul x w{n}", f"{n}1 Add {n}0 b{n}", f"{n}2 Erf {n}1")),
        *("t Transpose k2", "s MatMul q2 t", "scaled Div s two", "p Softmax scaled", "o MatMul p v2"),
        *("up MatMul o wu", "gate Sigmoid up", "y Mul up gate"),
    ]
    named, unnamed = (profiled(tmp_path, rows, named) for named in (True, False))
    assert {"q0", "q1"} in [nodes for _, nodes in unnamed]
    for (_, known), (_, guessed) in zip(named, unnamed, strict=True):
        assert guessed <= known
        assert bool(guessed) == bool(known)
