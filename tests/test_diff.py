import pytest
from support import Trace, codes, opened


def diff(base, new, onnx=None, new_onnx=None):
    result = opened(*base.split(), onnx=onnx).diff(opened(*new.split(), onnx=new_onnx or onnx))
    for engine in result.engines:
        if engine.measure == "busy":
            # A round trip to the host has no launches, and is no part of busy time.
            launched = [change for change in engine.changes if change.base_launches or change.new_launches]
            # The changes are made of each step's median, so their sum is near the median inference, not equal to it.
            assert sum(change.base_ns for change in launched) == pytest.approx(engine.busy_ns.base, rel=0.02)
            assert sum(change.new_ns for change in launched) == pytest.approx(engine.busy_ns.new, rel=0.02)
    return result


def moved(change):
    return change.new_ns - change.base_ns


def test_the_cost_of_a_plugin_that_does_nothing_is_split_by_cause():
    result = diff("encoder.sqlite", "encoder_plugin.sqlite", "encoder", "encoder_plugin")
    (engine,) = result.engines
    expected = [
        ("overhead-added", "/blocks.1/attn/PassThrough", 0, 4, 18.7),
        ("fusion-lost", "/blocks.1/attn/Softmax", 2, 6, 12.0),
        ("fusion-lost", "/blocks.0/norm2/LayerNormalization", 2, 4, 8.7),
        ("nodes-added", "/blocks.2/attn/PassThrough", 0, 2, 8.5),
        ("fusion-lost", "/blocks.1/attn/q/MatMul", 2, 4, 6.4),
        ("overhead-added", "/blocks.2/attn/v/MatMul", 0, 2, 4.7),
        ("same-kernel", None, 26, 26, 1.2),
    ]

    assert result.verdict == "slower"
    assert engine.matched_by == "nodes"
    assert len(engine.changes) == len(expected)
    assert sum(map(moved, engine.changes)) == pytest.approx(60_100, abs=600)
    for cause, node, before, after, us in expected:
        (change,) = (each for each in engine.changes if each.cause == cause and node in (each.nodes or [None]))
        assert change.base_launches == before
        assert change.new_launches == after
        assert moved(change) == pytest.approx(us * 1000, abs=1500)


@pytest.mark.parametrize(
    ("base", "new", "onnx"),
    [
        ("encoder", "encoder.rerun2", "encoder"),
        ("encoder", "encoder.rerun3", None),
        ("stateful_plugin", "stateful_plugin.rerun2", "stateful_plugin"),
        ("service", "service", None),
    ],
)
def test_a_rerun_is_the_same_and_its_noise_is_one_row(base, new, onnx):
    result = diff(f"{base}.sqlite", f"{new}.sqlite", onnx)

    assert result.verdict == "same"
    assert [each.noise for each in result.engines[0].changes] == [True]


def test_copies_that_went_and_a_slower_kernel_are_shown_apart():
    result = diff(
        "stateful_plugin.graph_node.sqlite", "stateful_offset.graph_node.sqlite", "stateful_plugin", "stateful_offset"
    )
    changes = result.engines[0].changes

    assert result.verdict == "faster"
    assert changes[0].cause == "overhead-removed"
    assert changes[0].base_launches == 21
    assert changes[0].new_launches == 0
    conv = next(each for each in changes if each.cause == "other-kernel")
    assert any("Conv" in node for node in conv.nodes)
    assert moved(conv) == pytest.approx(5800, abs=1000)


def test_attention_fused_by_fp16():
    result = diff("xattn_fp32.sqlite", "xattn_fp16.sqlite", "xattn")

    assert result.verdict == "faster"
    assert "fused in 3 blocks" in result.summary


def test_a_fallback_is_slower_though_kernel_time_is_flat():
    bare = diff("ort_styler.sqlite", "ort_styler_fallback.sqlite")
    base, new = (f"ort_{name}.profiled.sqlite ort_{name}.profiled.json" for name in ("styler", "styler_fallback"))
    profiled = diff(base, new, "styler", "styler_fallback")

    assert bare.verdict == profiled.verdict == "slower"
    assert bare.engines[0].busy_ns.new == pytest.approx(bare.engines[0].busy_ns.base, rel=0.01)
    assert profiled.engines[0].changes[0].nodes == ["/3/Celu", "/9/Celu"]


def test_another_gpu_is_unclear(nsys):
    result = diff("encoder.sqlite", "encoder.nsys-rep", "encoder")

    assert result.verdict == "unclear"
    assert "H100" in result.summary
    assert "H200" in result.summary


@pytest.mark.parametrize(
    ("base", "new", "measure"),
    [
        ("encoder.profile.json", "encoder_plugin.trtexec.log", "layer_time"),
        ("ort_styler.profiled.json", "ort_styler_fallback.profiled.json", "host_time"),
    ],
)
def test_two_profiles(base, new, measure):
    result = diff(base, new)

    assert result.verdict == "slower"
    assert result.engines[0].measure == measure


@pytest.mark.parametrize(
    ("base", "new", "by"),
    [("encoder.sqlite", "encoder_plugin.sqlite", "names"), ("detector.sqlite", "detector.cuda_only.sqlite", "classes")],
)
def test_without_a_model_it_says_what_it_matches_by(base, new, by):
    result = diff(base, new)

    assert result.engines[0].matched_by == by
    assert "matched-by" in codes(result.notes)


def test_another_mix_of_input_shapes_is_no_slowdown(tmp_path):
    def run(name, batches):
        trace = Trace(tmp_path / name)
        for batch in batches:
            trace.infer([("a", "gemm", 10_000 * batch, batch)], 1)
        return trace.open()

    assert run("base", [1] * 9 + [8] * 3).diff(run("new", [1] * 3 + [8] * 9)).verdict == "same"


def test_a_rare_shape_that_got_a_slower_kernel_is_a_slowdown(tmp_path):
    base, new = (
        Trace(tmp_path / str(grid)).infer([("a", "gemm", 10_000, 1)], 9).infer([("a", "gemm", ns, grid)], 3).open()
        for ns, grid in ((40_000, 8), (90_000, 16))
    )

    assert base.diff(new).verdict == "slower"


def test_jittery_transfers_do_not_hide_a_steady_rise(tmp_path):
    def run(ns):
        trace = Trace(tmp_path / str(ns))
        for number in range(12):
            trace.infer([("a", "gemm", ns)], 1).memcpy(2, 20_000 + number % 4 * 15_000)
        return trace.open()

    assert [run(100_000).diff(run(ns)).verdict for ns in (101_000, 110_000)] == ["same", "slower"]


@pytest.mark.parametrize(("new", "note"), [("bert", "other-model"), ("detector.threads", "other-threads")])
def test_runs_that_are_not_alike_get_a_note(new, note):
    assert note in codes(diff("detector.sqlite", f"{new}.sqlite").notes)


def test_a_slowdown_in_a_few_inferences_is_noted(tmp_path):
    base, new = (
        Trace(tmp_path / str(ns)).infer([("a", "k", 9000)], 24).infer([("a", "k", ns)], 2) for ns in (9000, 90_000)
    )

    assert "uneven" in codes(base.open().diff(new.open()).notes)
