"""Parts of files, and files that were edited or pasted: the right figures, or a message that names the cause."""

import json
import re

import pytest
import test_text_cases as cases
from support import FIXTURES, cli, codes, real, steps_of

import traceq

DLA_LINES = (
    "[DlaLayer] {ForeignNode[/stem/Conv.../body/Relu]}\n[GpuLayer] SLICE: /tail/Slice\n",
    "Layer '/tail/Slice' (SLICE): Unsupported on DLA. Switching this layer's device type to GPU.\n",
    "Default DLA is enabled but layer /tail/Slice is not supported on DLA, falling back to GPU.\n",
)
NSYS_HEADER = "Time (%),Total Time (ns),Instances,Name\n"
QUIET = "[W:onnxruntime:, session_state.cc:1166 Verify] Some nodes were not assigned to the preferred providers\n"
FAILED = (
    "[E:onnxruntime:, sequential_executor.cc:514 ExecuteKernel] Non-zero status code returned "
    "while running Conv node. Name:'/stem/Conv' Status Message: CUDA failure 2: out of memory\n"
)


def totals(run):
    return {kernel.name: kernel.total_ns for kernel in run.summarize().by_kernel}


@pytest.mark.parametrize("prefix", ["", "builder: "])
@pytest.mark.parametrize("lines", DLA_LINES)
def test_dla_placements_without_tensorrts_prefix(write, lines, prefix):
    (finding,) = traceq.open(write("".join(prefix + line for line in lines.splitlines(True)))).explain().findings

    assert (finding.code, finding.evidence[0]) == ("dla-fallback", "/tail/Slice")


def test_the_shares_of_a_partial_nsys_table_are_its_own(write):
    run = traceq.open(write(NSYS_HEADER + "60.0,3000,15,copyVectorizedKernel\n20.0,1000,10,gemm\n"))

    assert totals(run) == {"copyVectorizedKernel": 3000, "gemm": 1000, "[rows not listed]": 1000}
    assert "60% of kernel time" in run.explain().findings[0].summary


def test_the_lost_rows_of_a_mixed_nsys_table_are_not_taken_for_kernels(write):
    table = "Time (%),Total Time (ns),Instances,Category,Operation\n30.0,3000,15,CUDA_KERNEL,gemm\n"
    path = write(table + "50.0,5000,2,CUDA_API,cudaMalloc\n")

    assert totals(traceq.open(path)) == {"gemm": 3000}
    assert "80% of its table" in cli("summarize", path).err


@pytest.mark.parametrize("text", [NSYS_HEADER, "Time (%),Total Time (ns),Instances\n100.0,3000,15\n"])
def test_a_table_without_rows_or_names(write, text):
    assert "no row with a kernel's name" in cli("summarize", write(text)).err


def test_a_failure_is_not_cluttered_by_what_the_log_leaves_unsaid(write):
    quiet, failed = traceq.open(write(QUIET)).explain(), traceq.open(write(QUIET + FAILED)).explain()

    assert "quiet-log" in codes(quiet.notes)
    assert codes(failed.findings) == ["run-failure"]
    assert "quiet-log" not in codes(failed.notes)


def test_a_log_is_checked_for_failures_if_it_runs_to_its_end(write):
    text = real("encoder.trtexec.log").read_text()
    table_alone = traceq.open(write(cases.OLD_PROFILE.partition("&&&& PASSED")[0], "table.log")).explain()

    assert {"build-failure", "run-failure"} <= set(traceq.open(write(text)).explain().checked)
    assert "run-failure" in codes(table_alone.not_checked)


def test_a_wrapped_row_of_ncus_table(write):
    text = real("stateful_plugin.ncu.csv").read_text().replace("Command line profiler", "Command line\nprofiler", 1)

    assert "gives no duration for 1 of" in cli("summarize", write(text)).err


def test_ncus_column_of_ranges_written_as_words(write):
    path = real("stateful_plugin.ncu.csv")
    reworded = path.read_text().replace("Push/Pop_Range", "Push/Pop Range")

    assert reworded != path.read_text()
    assert steps_of(traceq.open(write(reworded))) == steps_of(traceq.open(path))


@pytest.mark.parametrize("name", ["encoder.profile.json", "encoder.times.json"])
def test_numbers_in_quotes(write, name):
    quoted = re.sub(r'(" ?: )([\d.e-]+)', r'\1"\2"', real(name).read_text())

    assert quoted != real(name).read_text()
    assert traceq.open(write(quoted)).summarize().engines == traceq.open(real(name)).summarize().engines


def test_a_damaged_profile_on_one_line_keeps_every_whole_record(write):
    whole = json.dumps(json.loads(cases.ort_profile(kernels=True)))

    assert totals(traceq.open(write(whole[:-1] + ', {"cat": "No'))) == totals(traceq.open(write(whole, "whole")))


def test_a_comma_after_the_last_item_is_not_called_a_cut(write):
    done = cli("summarize", write('{"Layers": [\n"conv",\n]}'))

    assert "a comma after a last item, at line 2" in done.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```toml\nversion = 1\n```\n", "code fence"),
        ("version =\xa01\n", "no-break space"),
        ("version = 1\n[[limit]]\nmetric = \u201cbusy\u201d\n", "curly quotes"),
    ],
)
def test_a_pasted_budget(write, text, cause):
    assert cause in cli("check", FIXTURES / "baseline.v1.json", "--budget", write(text, "budget.toml")).err
