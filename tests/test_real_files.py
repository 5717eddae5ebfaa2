"""Every real file that is not a trace, alone and beside one. Where it can, a test reads the file naively too."""

import csv
import json
import re
from collections import Counter

import pytest
from support import STORED, codes, located, opened, outside, real, steps_of

import traceq

PUBLIC = [
    *("alexnet_fp16.earlier.profile.json", "alexnet_fp16.graph.json", "alexnet_fp16.profile.json"),
    *("mobilenet.qat.onnx.engine.graph.json", "mobilenet.qat.onnx.engine.profile.json", "ncu_details.csv"),
    *("trt10.16_cudagraph_run.log", "trt10.16_dumpLayerInfo.log", "trt10.16_dumpProfile.log"),
    *("trt10.16_exportLayerInfo.log", "trt10.16_plugin.log", "trt8_failed_pad_parse.txt"),
]
ALL = [name for name in STORED if name.startswith("traces/")] + [f"public/{name}" for name in PUBLIC]


def named(pattern):
    return [name for name in ALL if re.search(pattern, name)]


def parsed(name):
    return json.loads(located(name).read_text(), strict=False)


PROFILES, TIMES, ORT = named(r"\.profile\.json"), named(r"\.times\.json"), named(r"\.profiled\.json")
LAYER_INFO = named(r"\.layers\.json|\.graph\.json|exportLayerInfo")
NCU_CSV, MODELS = named(r"\.csv"), named(r"\.onnx$")
# Layers, Slices made copies, copies into a Concat, reformats added.
BUILD_LOGS = {
    "encoder.build.log": (3, 0, 0, 2),
    "encoder_plugin.build.log": (11, 0, 0, 6),
    "sparse_mlp.build.log": (10, 0, 0, 2),
    "stateful_plugin.build.log": (84, 21, 21, 0),
    "unnamed_plugin.build.log": (5, 0, 1, 0),
    "xattn_fp16.build.log": (4, 0, 0, 3),
    "modern/encoder.build.log": (80, 0, 0, 0),
    "modern/xattn.build.log": (60, 0, 0, 0),
    "modern/detector.build.log": (45, 0, 0, 0),
    "public/trt10.16_dumpLayerInfo.log": (9, 0, 0, 0),
}
# Inferences, layers, their time, the median GPU compute time.
RUN_LOGS = {
    "encoder.trtexec.log": (200, 3, 196_550, 191_056),
    "encoder_plugin.trtexec.log": (200, 11, 293_250, 277_231),
    "stateful_plugin.trtexec.log": (200, 84, 527_150, 412_912),
    "public/trt10.16_dumpProfile.log": (18_362, 15, 83_278, None),
    "public/trt10.16_cudagraph_run.log": (74_692, 0, None, 38_818),
    "public/trt10.16_plugin.log": (81_948, 0, None, 5127),
}
NCU_TEXT = {"stateful_plugin.ncu.log": (51, None), "unnamed_plugin.ncu.txt": (3, 12_510)}
FAILURES = {
    "xattn_failed.build.log": "build-failure",
    "public/trt8_failed_pad_parse.txt": "build-failure",
    "ort_styler_fallback.log": "cpu-fallback",
}


def test_no_file_is_left_out():
    listed = [*PROFILES, *TIMES, *ORT, *LAYER_INFO, *NCU_CSV, *MODELS, *BUILD_LOGS, *RUN_LOGS, *NCU_TEXT, *FAILURES]

    names = {name.rpartition("/")[2] for name in listed}

    assert [name for name in ALL if name.rpartition("/")[2] not in names] == named(r"\.sqlite|-rep$|expected")


def test_nor_is_a_public_one():
    names = {path.name for path in outside("public").iterdir() if path.suffix not in (".sqlite", ".md")}

    assert names == set(PUBLIC)


@pytest.mark.parametrize("name", PROFILES)
def test_trtexecs_profile(name):
    count, *layers = parsed(name)
    run = opened(name)

    assert [(step.layer, step.own_ns) for step in steps_of(run)] == [
        (layer["name"], round(layer["averageMs"] * 1e6)) for layer in layers
    ]
    assert run.summarize().engines[0].inferences == count["count"]


@pytest.mark.parametrize("name", TIMES)
def test_trtexecs_times(name):
    times = sorted(query["computeMs"] * 1e6 for query in parsed(name))

    span = opened(name).summarize().engines[0].span_ns

    assert span.n == len(times)
    assert span.min == round(times[0])
    assert span.max == round(times[-1])


@pytest.mark.parametrize("name", LAYER_INFO)
def test_layer_info(name):
    layers, steps = parsed(name)["Layers"], steps_of(opened(name))

    assert [step.layer for step in steps] == [layer["Name"] for layer in layers]
    for step, layer in zip(steps, layers, strict=True):
        if (stated := re.findall(r"\[ONNX Layer: (.*?)\]", layer.get("Metadata", ""))) and step.class_ != "reformat":
            assert set(step.nodes) == set(stated)


@pytest.mark.parametrize("name", ORT)
def test_onnx_runtimes_profile(name):
    nodes = [event for event in parsed(name) if event["name"].endswith("_kernel_time")]
    steady = nodes[len(nodes) // 10 :]

    steps = steps_of(opened(name))

    assert len(steps) == len(nodes) / 10
    assert sum(step.host_ns for step in steps) == pytest.approx(sum(each["dur"] for each in steady) * 1000 / 9, abs=99)


@pytest.mark.parametrize("name", NCU_CSV)
def test_ncus_csv(name):
    rows = list(csv.DictReader(line for line in located(name).read_text().split("\n") if line.startswith('"')))
    if "Metric Name" in rows[0]:
        timed = [row for row in rows if row["Metric Name"] in ("Duration", "gpu__time_duration.sum")]
        cells = [(row["Metric Value"], row["Metric Unit"]) for row in timed]
    else:
        cells = [(row["gpu__time_duration.sum"], rows[0]["gpu__time_duration.sum"]) for row in rows[1:]]
    total = sum(float(value.replace(",", "")) * {"n": 1, "u": 1e3, "m": 1e6}[unit[0]] for value, unit in cells)

    totals = opened(name).summarize().totals

    assert totals.kernels == len(cells)
    assert totals.kernel_ns == round(total)


@pytest.mark.parametrize("name", NCU_TEXT)
def test_ncus_console(name):
    assert tuple(vars(opened(name).summarize().totals).values()) == NCU_TEXT[name]


@pytest.mark.parametrize("name", MODELS)
def test_models_are_read_as_the_onnx_package_reads_them(name):
    import onnx

    from traceq.graph import onnx_file

    theirs = onnx.load(real(name), load_external_data=False).graph.node

    assert [(each.name, each.op_type, each.inputs) for each in onnx_file.read(real(name), real(name)).nodes] == [
        (each.name or f"node_of_{each.output[0]}", each.op_type, list(each.input)) for each in theirs
    ]


@pytest.mark.parametrize("name", BUILD_LOGS)
def test_build_logs(name):
    layers, slices, concats, reformats = BUILD_LOGS[name]
    run = opened(name)
    kinds = Counter(event.kind for event in run.summarize().log)

    assert len(steps_of(run)) == layers
    assert kinds["slice_copy"] == slices
    assert kinds["concat_copy"] == concats
    assert kinds["reformat"] == reformats
    assert kinds["build_time"] == 1


@pytest.mark.parametrize("name", RUN_LOGS)
def test_trtexecs_console(name):
    inferences, layers, layer_time_ns, span_ns = RUN_LOGS[name]
    run = opened(name)
    (engine,) = run.summarize().engines
    span = engine.span_ns and engine.span_ns.median

    assert engine.inferences == inferences
    assert len(steps_of(run)) == layers
    assert engine.layer_time_ns == layer_time_ns
    assert span == span_ns


@pytest.mark.parametrize("name", FAILURES)
def test_logs_of_what_went_wrong(name):
    assert codes(opened(name).explain().findings) == [FAILURES[name]]


def test_the_untraced_latency_stands_beside_the_traced():
    (engine,) = opened("encoder.sqlite", "encoder.trtexec.log").summarize().engines

    assert engine.untraced.compute_ns.median == 191_056 < engine.span_ns.median


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        ("detector", "ncu.csv"),
        ("stateful_plugin", "ncu.csv"),
        ("encoder_plugin", "ncu_raw.csv"),
        ("unnamed_plugin", "ncu.txt"),
    ],
)
def test_ncus_metrics_join_the_steps_and_replace_no_time(name, metrics):
    steps = steps_of(opened(f"{name}.sqlite", f"{name}.{metrics}"))

    bounds = {None} if name == "stateful_plugin" else {"memory", "compute", "small"}  # that one has only durations

    assert all(step.ncu.duration_ns and step.ncu.bound in bounds for step in steps if step.kind == "kernel")
    assert [step.own_ns for step in steps] == [step.own_ns for step in steps_of(opened(f"{name}.sqlite"))]


@pytest.mark.parametrize(
    "other", ["detector.layers.json", "detector.profile.json", "detector.ncu.csv", "stateful_plugin.times.json"]
)
def test_another_engines_file_is_a_warning(other):
    (note,) = (note for note in opened("encoder.sqlite", other).summarize().notes if note.is_warning)

    assert note.code == "mismatch"
    assert other in note.message


def test_a_log_cut_short_gives_what_it_has(write):
    text = real("stateful_plugin.trtexec.log").read_text()

    run = traceq.open(write(text[: text.index("/layers.10/Slice", text.index("=== Profile ("))]))

    assert 20 < len(steps_of(run)) < 84
    assert "cut-short" in codes(run.summarize().notes)
    assert run.summarize().engines[0].layer_time_ns is None
