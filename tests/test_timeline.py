"""Launches, ranges, inferences and engines, on traces small enough to work out by hand."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Trace, codes, steps_of

import traceq


def own_time_by_layer(run):
    return {step.layer: step.own_ns for step in steps_of(run)}


def test_a_copy_call_that_waits_is_not_gpu_time(trace):
    trace.nvtx("ExecutionContext::enqueue", 500, 10_000, domain=1)
    trace.kernel("trt_volta_scudnn_128x64_relu_small_nn_v1", gpu=(10_000, 50_010_000), call=trace.call((1000, 9000)))
    trace.memcpy(2, target=0, gpu=(50_015_000, 50_020_000), call=trace.call((20_000, 50_030_000)))

    (engine,) = trace.open().summarize().engines

    assert engine.busy_ns.median == 50_000_000
    assert engine.transfer_ns.median == 5000
    assert engine.transfers == 1


def test_start_end_ranges_own_the_launches_whose_calls_they_hold(trace):
    for text, start, end in (
        ("Batch- Forward", 0, 900),
        ("Pad.4(/pre/Pad)", 100, 300),
        ("Relu.5(/pre/Relu)", 400, 800),
    ):
        trace.nvtx(text, start, end, kind=60)
    trace.kernel("_PadKernel", gpu=(420, 780), call=trace.call((150, 250)))  # runs while the next range is open
    trace.kernel("_UnaryElementWise", gpu=(1000, 1050), call=trace.call((450, 550)))

    run = trace.open()

    assert [(step.nodes, step.own_ns) for step in steps_of(run)] == [(["/pre/Pad"], 360), (["/pre/Relu"], 50)]
    assert [(each.inferences, each.launches, each.busy_ns.mean) for each in run.summarize().engines] == [(1, 2, 410)]


def capture(trace):
    trace.nvtx("c1 + r1", 100, 200)
    trace.nvtx("t7 copy", 300, 400)
    for time, node, original in ((150, 1, None), (350, 2, None), (600, 21, 1), (610, 22, 2)):
        row = {"start": time, "globalTid": trace.thread, "graphNodeId": node, "originalGraphNodeId": original}
        trace.add("CUDA_GRAPH_NODE_EVENTS", **row)
    return trace.call((1000, 1100))


def test_replayed_kernels_take_the_ranges_of_their_capture(trace):
    launch = capture(trace)
    trace.kernel("sm80_xmma_fprop_implicit_gemm_f16f16", gpu=(1200, 1900), node=21, call=launch)
    trace.kernel("copyVectorizedKernel", gpu=(1910, 2010), node=22, call=launch)

    run = trace.open()
    (engine,) = run.summarize().engines

    assert own_time_by_layer(run) == {"c1 + r1": 700, "t7 copy": 100}
    assert engine.inferences == 1
    assert engine.kernels == 2
    assert engine.host_ns.mean == 100
    assert engine.mode == "graph-node"


def test_a_replay_traced_whole_has_unknown_kernels_and_passes_no_ban(trace, write):
    trace.work("GRAPH_TRACE", gpu=(1200, 2010), call=capture(trace), graphId=5)

    run = trace.open()
    (engine,) = run.summarize().engines

    assert engine.span_ns.median == 810
    assert engine.kernels is None
    assert engine.busy_ns is None
    assert (
        "--cuda-graph-trace=node" in next(note for note in run.summarize().notes if note.code == "graph-level").message
    )
    assert run.check(write('[[limit]]\nmetric = "launches"\nclass = "copy"\nmax = 0')).verdict == "unknown"


def test_correlation_ids_are_unique_only_within_a_process(trace):
    trace.nvtx("/enc/MatMul", 100, 300)
    trace.kernel("ampere_sgemm_128x64_nn", gpu=(400, 900), call=trace.call((150, 200), 7))
    trace.on(pid=8, tid=2)
    trace.nvtx("/dec/Softmax", 110, 310)
    trace.kernel("softmax_warp_forward", gpu=(420, 480), device=1, call=trace.call((160, 210), 7))

    engines = trace.open().attribute().engines

    assert [(step.nodes, step.own_ns) for engine in engines for step in engine.steps] == [
        (["/enc/MatMul"], 500),
        (["/dec/Softmax"], 60),
    ]


def test_overlapping_kernels_add_up_to_busy(trace):
    with trace.enqueue():
        for layer, gpu in (("a", (5000, 6000)), ("b", (5200, 5700)), ("c", (5900, 6500)), ("d", (7000, 7100))):
            with trace.layer(layer):
                trace.kernel("k", gpu=gpu)

    run = trace.open()

    assert own_time_by_layer(run) == {"a": 1000, "b": 0, "c": 500, "d": 100}
    assert [(each.busy_ns.mean, each.span_ns.mean) for each in run.summarize().engines] == [(1600, 2100)]


def test_the_builders_kernels_lie_outside(trace):
    for _ in range(30):
        trace.kernel("trial")

    summary = trace.infer([("a", "k")]).open().summarize()

    assert summary.outside.launches == 30
    assert summary.outside.gpu_ns == 30_000
    assert summary.totals.kernels == 33
    assert [(each.inferences, each.launches) for each in summary.engines] == [(3, 1)]


@pytest.mark.parametrize(("warmup", "steady", "mean"), [(0, 5, 2800), (1, 4, 1000), (3, 2, 1000), ("11us", 3, 1000)])
def test_warm_up_is_left_out(trace, warmup, steady, mean):
    trace.infer([("a", "k", 10_000)], 1).infer([("a", "k", 1000)], 4)

    (engine,) = trace.open(warmup=warmup).summarize().engines

    assert engine.steady == steady
    assert engine.busy_ns.mean == mean


def test_with_only_a_warm_up_the_figures_say_so(trace):
    summary = trace.infer([("a", "k")], 1).open().summarize()

    assert summary.engines[0].busy_ns.mean == 1000
    assert "warm-up-only" in codes(summary.notes)


def test_an_engine_spans_threads_and_shapes_but_not_gpus(trace):
    for tid, grid, device in ((1, 1, 0), (2, 8, 0), (3, 1, 1)):
        trace.on(7, tid)
        for _ in range(3):
            with trace.enqueue(), trace.layer("a"):
                trace.kernel("k", grid=grid, device=device)

    engines = trace.open().summarize().engines

    assert [(each.device, each.threads, each.steady, len(each.variants)) for each in engines] == [
        (0, 2, 4, 2),
        (1, 1, 2, 1),
    ]


def test_a_range_that_never_closes_or_crosses_an_enqueue_changes_nothing(trace):
    trace.nvtx("session", 10, None)
    trace.nvtx("prefetch", 1025, 3000, kind=60)

    assert own_time_by_layer(trace.infer([("a", "k", 300), ("b", "k", 500)]).open()) == {"a": 300, "b": 500}


def test_an_unmatched_range_lists_those_there_are(trace):
    for number in range(2):
        with trace.range(f"request {number}"):
            trace.infer([("a", "k")], 1)

    with pytest.raises(traceq.TraceqError, match=r"no NVTX range matches.*'request \*'"):
        trace.open(range="batch*")


def test_unmarked_inferences_come_from_the_sequence_and_not_from_gaps(trace):
    for _ in range(6):
        for place in range(9):
            trace.kernel(f"k{place}")
            trace.now = trace.gpu_now + (1_000_000 if place == 4 else 0)

    run = trace.open()

    assert [(each.inferences, each.launches, each.found_by) for each in run.summarize().engines] == [(6, 9, "cycle")]
    assert [step.name for step in steps_of(run)] == [f"k{place}" for place in range(9)]


@pytest.mark.parametrize("odd", [{3, 4, 9}, set(range(1, 14, 2))], ids=["now and then", "every other"])
def test_an_unmarked_inference_may_run_another_kernel(trace, odd):
    for number in range(14):
        trace.memcpy(1)
        for place in range(10):
            trace.kernel("other" if place == 5 and number in odd else f"k{place}")

    assert [(each.inferences, each.launches) for each in trace.open().summarize().engines] == [(14, 10)]


def test_other_work_between_unmarked_inferences_is_noted_and_passes_no_limit_on_the_worst(trace, write):
    for number in range(9):
        for place in range(10):
            trace.kernel(f"{'x' if number == 4 else 'k'}{place}")

    check = trace.open().check(write('[[limit]]\nmetric = "busy"\nstat = "max"\nmax = "1 s"'))

    assert check.verdict == "unknown"
    assert "irregular" in codes(check.notes)


@pytest.mark.parametrize("cut", [0, -1], ids=["start", "end"])
def test_a_replay_that_the_capture_cuts_through_is_no_inference(trace, cut):
    replays = [range(6)] * 5
    replays[cut] = range(3) if cut else range(3, 6)
    for nodes in replays:
        launch = trace.call()
        for node in nodes:
            trace.kernel(f"k{node}", node=node + 1, call=launch)

    summary = trace.open().summarize()

    assert [(each.inferences, each.launches) for each in summary.engines] == [(4, 6)]
    assert summary.outside.launches == 3


def test_launches_that_do_not_repeat_give_no_inferences(trace):
    for place in range(40):
        trace.kernel(f"k{place}")
        trace.now = trace.gpu_now + (1_000_000 if place % 10 == 9 else 0)

    summary = trace.open().summarize()

    assert summary.engines == []
    assert summary.outside.launches == 40
    assert "no-inferences" in codes(summary.notes)


def test_a_trace_without_gpu_work_says_how_to_record(trace):
    summary = trace.open().summarize()

    assert summary.totals.kernels == 0
    assert codes(summary.notes) == ["no-kernels"]


LAUNCH = st.tuples(st.sampled_from("kmc"), st.integers(0, 3000), st.integers(1, 2000))  # kernel, delay, duration
LAYERS = st.lists(st.tuples(st.sampled_from("abcd"), st.lists(LAUNCH, max_size=3)), max_size=4)
BURSTS = st.lists(st.tuples(st.integers(1, 2), st.integers(1, 2), st.booleans(), LAYERS), min_size=1, max_size=8)


@given(BURSTS, st.randoms())
def test_the_timeline_agrees_with_a_naive_reading(tmp_path, bursts, random):
    """Threads run side by side, kernels overlap and overtake each other, and the rows come in any order."""
    trace, clocks = Trace(tmp_path / "random.sqlite"), Counter()
    inferences, expected = [], []
    for pid, tid, enqueued, layers in [
        *bursts,
        *((pid, 9, True, [("a", [("k", 0, 5)])]) for pid in (1, 2)),  # so that no process is without markers
    ]:
        trace.on(pid, tid)
        trace.now, launched = clocks[pid, tid], []
        with trace.enqueue() if enqueued else trace.range("set-up"):
            for layer, launches in layers:
                with trace.layer(layer):
                    for kernel, delay, duration in launches:
                        gpu = trace.now + 20 + delay, trace.now + 20 + delay + duration
                        trace.memcpy(gpu=gpu) if kernel == "c" else trace.kernel(kernel, gpu=gpu)
                        launched.append(gpu)
                        expected.append((pid, tid, layer, *gpu, enqueued))
        clocks[pid, tid] = trace.now
        if enqueued and launched:
            busy = {ns for start, end in launched for ns in range(start, end)}
            inferences.append((pid, tid, len(launched), len(busy), max(busy) + 1 - min(busy), len(busy)))
    for rows in trace.tables.values():
        random.shuffle(rows)

    run = trace.open()

    def rows(query):
        return sorted(tuple(row.values()) for row in run.sql(query).to_pylist())

    assert rows("SELECT pid, tid, layer, start_ns, end_ns, inference IS NOT NULL FROM launches") == sorted(expected)
    assert rows("""
        SELECT pid, tid, launches, busy_ns, span_ns, (SELECT sum(own_ns) FROM launches WHERE inference = i.inference)
        FROM inferences i""") == sorted(inferences)
    for engine, attributed in zip(run.summarize().engines, run.attribute().engines, strict=True):
        assert sum(step.own_ns for step in attributed.steps) == pytest.approx(engine.busy_ns.mean, abs=1)
