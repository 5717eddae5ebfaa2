"""TensorRT's and ONNX Runtime's messages, whatever carries them."""

import random

import pytest
from support import DATA, SAMPLES

import traceq
from traceq.errors import InputError
from traceq.readers.tensorrt.log import TrtLog
from traceq.readers.tensorrt.messages import unwrap
from traceq.readers.text_dispatch import read_text
from traceq.records.facts import LayerTimes, Log, Timing

FAULTS = DATA / "faults"
FAILURE = (
    "IBuilder::buildSerializedNetwork: Error Code 10: Internal Error "
    "(Could not find any implementation for node {ForeignNode[/a/Cast.../a/Add]}.)"
)
ERROR_CARRIERS = [
    "{}",
    "[03/04/2025-10:00:00] [E] [TRT] {}",
    "[03/04/2025-10:00:00] [TRT] [E] {}",
    "[TensorRT] ERROR: {}",
    "[E] {}",
    "ERROR: [TRT]: {}",
    "ERROR: ../nvdsinfer/nvdsinfer_func_utils.cpp:33 [TRT]: {}",
    "ERROR: [Torch-TensorRT TorchScript Conversion Context] - {}",
    "ERROR:torch_tensorrt [TensorRT Conversion Context]:{}",
    "E0304 10:00:00.123456 1 logging.cc:40] {}",
    'E0304 10:00:00.123456 1 logging.cc:40] "{}"',
    "[E:onnxruntime:Default, tensorrt_execution_provider.h:82 log] [2025-03-04 10:00:00   ERROR] {}",
    "2025-03-04T10:00:00.1Z ERROR toy::engine: {}",
    "[TensorRT-LLM][ERROR] {}",
]
WRAPPERS = ["", "> ", "> > ", "Mar  4 10:00:00 box toy[12]: ", "2025-03-04T10:00:00.1234567Z ", "#7 1.25 ", "\x1b[31m"]


def facts_of(path, kind):
    return [fact for fact in read_text(path, iter([path.read_text()])) if isinstance(fact, kind)]


def written(tmp_path, text):
    path = tmp_path / "paste.log"
    path.write_text(text)
    return path


@pytest.mark.parametrize("carrier", ERROR_CARRIERS)
def test_an_error_is_found_behind_any_carrier(carrier):
    assert unwrap(carrier.format(FAILURE)) == ("E", FAILURE)


def test_the_carriers_level_beats_the_forms():
    assert unwrap(f"toy WARN {FAILURE}") == ("W", FAILURE)
    assert unwrap("[X] Parsing node: a [Relu]") == ("V", "Parsing node: a [Relu]")


def test_another_programs_error_is_not_tensorrts(tmp_path):
    with pytest.raises(InputError, match="not a profile"):
        traceq.open(written(tmp_path, "ERROR toy: the camera is unplugged\n")).explain()


def test_bare_copy_lines():
    (log,) = facts_of(FAULTS / "logs" / "bare_copy_lines.log", Log)
    assert [(event.kind, event.subject, event.detail) for event in log.events] == [
        ("concat_copy", "/left/out", "input does not support striding")
    ]


def test_averages_without_a_summary():
    path = FAULTS / "logs" / "short_paste_refused.log"
    (timing,) = facts_of(path, Timing)
    assert (timing.untraced.compute_ns.mean, timing.untraced.latency_ns.mean) == (3_450_000, 7_050_000)
    assert timing.untraced.compute_ns.median is None


@pytest.mark.parametrize(
    ("name", "node"), [("logs/torch_tensorrt_logger.log", "toy/slice_2"), ("runtimes/python_api.log", "/neck/Grid")]
)
def test_failures_without_trtexecs_prefix(name, node):
    (log,) = facts_of(FAULTS / name, Log)
    assert node in repr(log)


@pytest.mark.parametrize(
    "rows",
    [
        "  20.00  0.1000  0.1000  5.0   a + b\n 380.00  1.9000  1.8900  95.0   c\n",
        "[I]   a + b   20.00   0.1000   5.0\n[I]       c  380.00   1.9000  95.0\n",
    ],
)
def test_profile_rows_without_their_header(tmp_path, rows):
    (times,) = facts_of(written(tmp_path, rows), LayerTimes)
    assert [(layer.name, layer.time_ns) for layer in times.layers] == [("a + b", 100_000), ("c", 1_900_000)]
    assert not times.complete


def test_placements_behind_a_rust_logger(tmp_path):
    lines = ["Node(s) placed on [CPUExecutionProvider]. Number of nodes: 1", "  Resize (/up/Resize)"]
    (log,) = facts_of(written(tmp_path, "".join(f"DEBUG ort::logging: {line}\n" for line in lines)), Log)
    assert [event.subject for event in log.events] == ["/up/Resize"]


def test_skipping_chatter_changes_nothing():
    path = SAMPLES / "xattn_failed.build.log"
    reader = TrtLog(path)
    for number, line in enumerate(path.read_text().removesuffix("\n").split("\n"), 1):
        reader.feed(number, line)
    assert read_text(path, iter([path.read_text()])) == reader.finish(True)


def test_random_prefixes_leave_the_findings_the_same(tmp_path):
    generator = random.Random(0)
    expected = traceq.open(written(tmp_path, f"[E] [TRT] {FAILURE}\n")).explain().findings
    assert expected
    for _ in range(15):
        carrier = generator.choice([*ERROR_CARRIERS, f"<{generator.getrandbits(40):x}|toy> {{}}"])
        path = written(tmp_path, generator.choice(WRAPPERS) + carrier.format(FAILURE) + "\n")
        assert traceq.open(path).explain().findings == expected, path.read_text()


def test_mutated_lines_never_crash():
    generator = random.Random(0)
    paths = sorted(FAULTS.glob("*/*.log"))
    read = 0
    for _ in range(1000):
        path = generator.choice(paths)
        text = path.read_text()
        for _ in range(generator.randint(1, 6)):
            at = generator.randrange(len(text) + 1)
            noise = generator.choice(["", "\n", " ", '"', "[", ")", ",", ".", "9" * 30, "[E] ", "[X] ", "\n    "])
            text = text[:at] + noise + text[at + generator.randrange(12) :]
        try:
            read += bool(read_text(path, iter([text])))
        except InputError:
            continue
    assert read > 500
