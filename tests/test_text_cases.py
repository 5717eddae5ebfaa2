"""Small logs and tables, in the real layouts, that have tripped up people and other tools."""

import json

import pytest
from support import codes, steps_of

import traceq

OLD_PROFILE = """\
[01/05/2021-10:00:00] [I] === Profile (100 iterations ) ===
[01/05/2021-10:00:00] [I]                           Layer   Time (ms)   Avg. Time (ms)   Time %
[01/05/2021-10:00:00] [I]              net/dense_0/MatMul        4.00           0.0400     40.0
[01/05/2021-10:00:00] [I]   net/cut_0/strided_slice_0            1.50           0.0150     15.0
[01/05/2021-10:00:00] [I]   net/cut_1/strided_slice_1            1.50           0.0150     15.0
[01/05/2021-10:00:00] [I]   net/cut_2/strided_slice_2            1.50           0.0150     15.0
[01/05/2021-10:00:00] [I]   net/cut_3/strided_slice_3            1.50           0.0150     15.0
[01/05/2021-10:00:00] [I]                           Total       10.00           0.1000    100.0
"""
REGION = "{ForeignNode[(Unnamed Layer* 7) [Shuffle]...Transpose_90 + Reshape_91]}"
NEW_PROFILE = f"""\
[03/01/2024-12:00:00] [I] === Profile (200 iterations ) ===
[03/01/2024-12:00:00] [I]    Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer
[03/01/2024-12:00:00] [I]       20.00       0.1000       0.1000       5.0   Reformatting CopyNode for Input Tensor 0 to {REGION}
[03/01/2024-12:00:00] [I]      380.00       1.9000       1.8900      95.0   {REGION}
[03/01/2024-12:00:00] [I]      400.00       2.0000       1.9900     100.0   Total
"""
PROFILE_JSON = """\
[ { "count" : 400 }
, { "name" : "stem/Conv + stem/Relu", "timeMs" : 120, "averageMs" : 0.3, "medianMs" : 0.29, "percentage" : 75 }
, { "name" : "stem/Reshape", "timeMs" : 0, "averageMs" : 0, "medianMs" : 0, "percentage" : 0 }
, { "name" : "head/Gemm", "timeMs" : 40, "averageMs" : 0.1, "medianMs" : 0.1, "percentage" : 25 }
]
"""
LAYER_INFO = """\
{"Layers": [
 {"Name": "Reformatting CopyNode for Input Tensor 0 to c1 + r1", "LayerType": "Reformat",
  "Inputs": [{"Name": "pixels", "Dimensions": [1,3,64,64], "Format/Datatype": "Row major linear FP32"}],
  "Outputs": [{"Name": "Reformatted Input Tensor 0 to c1 + r1", "Dimensions": [1,3,64,64], "Format/Datatype": "Channel major FP16 format where channel % 8 == 0"}]},
 {"Name": "c1 + r1", "LayerType": "CaskConvolution"},
 {"Name": "Reformatting CopyNode for Input Tensor 0 to fc", "LayerType": "NoOp"},
 {"Name": "fc", "LayerType": "CaskConvolution"}],
 "Bindings": ["pixels", "logits"]}
"""
NVPROF_LINE = (
    "Type Time(%) Time Calls Avg Min Max Name GPU activities: 60.00% 1.20000s 30 40.000ms 11.5ms 90.25ms "
    "void onnxruntime::cuda::_PadKernel<float, int=1>(unsigned long, float const *, float*) "
    "39.95% 799.00ms 90 8.8778ms 950.10us 20.2ms maxwell_scudnn_winograd_128x128_ldg1_ldg4_tile148n_nt "
    "0.05% 1.0000ms 12 83.333us 416ns 700.00us [CUDA memcpy HtoD] "
    "API calls: 90.00% 1.80000s 3 600.00ms 590ms 610ms cudaMemcpy"
)
NVPROF_CSV = """\
==77== Profiling result:
"Type","Time(%)","Time","Calls","Avg","Min","Max","Name"
,%,s,,ms,ms,ms,
"GPU activities",60.00,1.200000,30,40.0,11.5,90.25,"void onnxruntime::cuda::_PadKernel<float, int=1>(unsigned long, float const *, float*)"
"GPU activities",39.95,0.799000,90,8.8778,0.9501,20.2,"maxwell_scudnn_winograd_128x128_ldg1_ldg4_tile148n_nt"
"GPU activities",0.05,0.001000,12,0.0833,0.0004,0.7,"[CUDA memcpy HtoD]"
"API calls",90.00,1.800000,3,600,590,610,"cudaMemcpy"
"""
NVPROF_TABLE = """\
==77== Profiling result:
            Type  Time(%)      Time     Calls       Avg       Min       Max  Name
 GPU activities:   60.00%  1.20000s        30  40.000ms  11.500ms  90.250ms  void onnxruntime::cuda::_PadKernel<float, int=1>(unsigned long, float const *, float*)
                   39.95%  799.00ms        90  8.8778ms  950.10us  20.200ms  maxwell_scudnn_winograd_128x128_ldg1_ldg4_tile148n_nt
                    0.05%  1.0000ms        12  83.333us     416ns  700.00us  [CUDA memcpy HtoD]
      API calls:   90.00%  1.80000s         3  600.00ms  590.00ms  610.00ms  cudaMemcpy
                   10.00%  200.00ms       120  1.6667ms  5.0000us  9.0000ms  cudaLaunchKernel
"""
NSYS_STATS = """\
 ** CUDA GPU Kernel Summary (gpukernsum):

 Time (%)  Total Time (ns)  Instances   Avg (ns)    Med (ns)   Min (ns)  Max (ns)  StdDev (ns)          Name
 --------  ---------------  ---------  ----------  ----------  --------  --------  -----------  --------------------
     75.0        3,000,000      1,500     2,000.0     2,000.0     1,900     2,100         12.5  copyVectorizedKernel
     25.0        1,000,000         10   100,000.0   100,000.0    99,000   101,000        300.1  my kernel<int, 2>
"""
NCU_PROGRESS = """\
==PROF== Connected to process 4242 (/opt/app/run)
==PROF== Profiling "copyVectorizedKernel" - 0: 0%....50%....100% - 8 passes
==PROF== Profiling "step_kernel" - 1: 0%....50%....100% - 8 passes
==PROF== Profiling "copyVectorizedKernel" - 2: 0%....50%....100% - 8 passes
==PROF== Disconnected from process 4242
"""
ORT_LOG = """\
2025-03-03 10:00:00.1000001 [I:onnxruntime:, cuda_execution_provider.cc:2500 onnxruntime::CUDAExecutionProvider::GetCapability] CUDA kernel not found in registries for Op type: Resize node name: /neck/up/Resize
2025-03-03 10:00:00.2000001 [I:onnxruntime:, transformer_memcpy.cc:329 onnxruntime::TransformerMemcpyImpl::AddCopyNode] Add MemcpyFromHost after /neck/up/Resize_output_0 for CUDAExecutionProvider
2025-03-03 10:00:00.3000001 [I:onnxruntime:, transformer_memcpy.cc:329 onnxruntime::TransformerMemcpyImpl::AddCopyNode] Add MemcpyToHost before /neck/act/Mul_output_0 for CUDAExecutionProvider
"""
ATTENTION = "{ForeignNode[/dec/attn/Reshape.../dec/attn/out/Add]}"
FAILED_BUILD = f"""\
[06/03/2023-10:00:00] [V] [TRT] --------------- Timing Runner: {ATTENTION} (Myelin[0x80000023])
NVRTC Compilation failure
[06/03/2023-10:08:20] [V] [TRT] Skipping tactic 0x0000000000000000 due to exception NVRTC Compilation failure
[06/03/2023-10:08:20] [V] [TRT] {ATTENTION} (Myelin[0x80000023]) profiling completed in 500.2 seconds. Fastest Tactic: 0xd15ea5edd15ea5ed Time: inf
[06/03/2023-10:08:20] [E] Error[10]: Could not find any implementation for node {ATTENTION}.
"""


def ort_profile(kernels=False):
    events = []
    for start, node, run in ((1000, 300_000, 300_100), (400_000, 40, 100), (500_000, 44, 110)):
        name, common = "/stem/Conv_kernel_time", {"pid": 7, "tid": 7, "ph": "X"}
        args = {"op_name": "Conv", "provider": "CUDAExecutionProvider"}
        events.append({"cat": "Node", **common, "ts": start + 10, "dur": node, "name": name, "args": args})
        for kernel, length in (("cudnn_conv_fprop", 60), ("MemcpyDeviceToHost", 5)) if kernels else ():
            at = {"pid": -1, "tid": -1, "ph": "X", "ts": start + 20, "dur": length}
            events.append({"cat": "Kernel", **at, "name": kernel, "args": {"op_name": "Conv", "parent_name": name}})
        events.append({"cat": "Session", **common, "ts": start, "dur": run, "name": "model_run", "args": {}})
    return "[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n"


@pytest.fixture
def read(write):
    return lambda text: traceq.open(write(text))


def test_slices_together_outweigh_the_matmul(read):
    run = read(OLD_PROFILE)

    assert [(row.key, row.own_ns) for row in run.attribute("op_type").engines[0].rows] == [
        ("Slice", 60_000),
        ("MatMul", 40_000),
    ]
    assert run.summarize().totals.kernels is None
    assert "only a trace shows which kernels" in " ".join(run.explain().findings[0].evidence)


def test_a_foreign_nodes_ends_are_not_charged_with_it(read):
    steps = steps_of(read(NEW_PROFILE))

    assert [(step.role, step.nodes, step.own_ns) for step in steps] == [
        ("overhead", [], 100_000),
        ("compute", [], 1_900_000),
    ]
    assert steps[1].layer == REGION


def test_a_profiles_time_is_its_average_and_not_its_sum(read, write):
    run = read(PROFILE_JSON)
    (limit,) = run.check(write('[[limit]]\nmetric = "layer_time"\nmax = "1 ms"', "b.toml")).limits

    assert [step.own_ns for step in steps_of(run)] == [300_000, 0, 100_000]
    assert limit.verdict == "pass"
    assert limit.actual == 400_000
    assert run.summarize().engines[0].launches is None


def test_only_one_reformat_does_work(read):
    (reformat,) = (step for step in steps_of(read(LAYER_INFO)) if step.class_ == "reformat")

    assert reformat.serves == ["c1", "r1"]
    assert reformat.conversion.startswith("linear FP32 → channel-major FP16")


def test_names_only_cannot_vouch_for_precision(read, write):
    names = ["Reformatting CopyNode for Input Tensor 0 to c0 + bn0 + act0", "c0 + bn0 + act0", "pool0"]
    run = read(json.dumps({"Layers": names, "Bindings": ["x", "y"]}))

    assert [(step.class_ == "reformat", step.precision) for step in steps_of(run)] == [(True, None)] + [
        (False, None)
    ] * 2
    assert any("Rebuild" in note.message for note in run.attribute().notes)
    assert run.check(write('[[limit]]\nmetric = "nodes"\nprecision = "fp32"\nmax = 0', "b.toml")).verdict == "unknown"


def test_layers_without_outputs_are_legal(read):
    internal = {"LayerType": "TrainStation", "Inputs": [], "Outputs": [], "TacticValue": "0x0", "Metadata": ""}
    output = {"Name": "out", "Dimensions": [-1, 4], "Format/Datatype": "Row major linear FP32"}
    add = {"Name": "/post/Add", "LayerType": "PointWiseV2", "Inputs": [], "Outputs": [output]}
    layers = [
        {"Name": "[trainStation1]", **internal},
        {**add, "Metadata": "[ONNX Layer: /post/Add]"},
        {"Name": "[trainStation2]", **internal},
    ]

    assert [step.nodes for step in steps_of(read(json.dumps({"Layers": layers})))] == [[], ["/post/Add"], []]


def test_onnx_runtimes_node_time_is_the_hosts_after_the_cold_run(read):
    run = read(ort_profile())
    (engine,), (step,) = run.summarize().engines, steps_of(run)

    assert engine.inferences == 3
    assert engine.steady == 2
    assert engine.launches is None
    assert engine.busy_ns is None
    assert step.nodes == ["/stem/Conv"]
    assert step.host_ns == 42_000
    assert step.own_ns is None


def test_onnx_runtimes_own_kernel_events_give_gpu_time(read):
    run = read(ort_profile(kernels=True))
    (engine,) = run.summarize().engines

    assert engine.inferences == 3
    assert engine.launches == 1
    assert engine.transfers == 1
    assert [(step.nodes, step.own_ns) for step in steps_of(run)] == [(["/stem/Conv"], 60_000)]


def test_one_cpu_node_causes_both_memcpys(read):
    assert [(each.code, each.nodes) for each in read(ORT_LOG).explain().findings] == [
        ("cpu-fallback", ["/neck/up/Resize"])
    ]


def test_a_quiet_log_gives_only_the_count(read):
    run = read(
        "2025-03-03 10:00:00.1 [W:onnxruntime:, a.cc:74 Apply] 2 Memcpy nodes are added to the graph g for CUDA."
    )

    assert [(each.code, each.nodes) for each in run.explain().findings] == [("cpu-fallback", [])]
    assert "quiet-log" in codes(run.explain().notes)


def test_shape_nodes_on_the_cpu_are_no_finding(read):
    log = (
        "2025-03-03 10:00:00.1 [I:onnxruntime:, a.cc:1 F] ORT optimization- Force fallback to CPU execution for node: "
    )

    assert read(f"{log}/Gather_1 because the CPU execution path is deemed faster\n").explain().findings == []


def test_pads_without_a_cuda_kernel_are_one_finding_of_unknown_cost(read):
    line = "2021-04-01 09:00:00.1 [W:onnxruntime:Default, cuda_execution_provider.cc:1800 GetCapability] "
    line += "CUDA kernel not found in registries for Op type: Pad node name: "

    (finding,) = read(f"{line}Pad_7\n{line}Pad_21\n").explain().findings

    assert finding.code == "cpu-fallback"
    assert finding.nodes == ["Pad_7", "Pad_21"]
    assert finding.cost_ns is None


@pytest.mark.parametrize("text", [NVPROF_LINE, NVPROF_TABLE, NVPROF_CSV], ids=["one line", "table", "csv"])
def test_nvprofs_summary(read, text):
    summary = read(text).summarize()
    pad = summary.by_kernel[0]

    assert summary.totals.kernels == 120
    assert summary.totals.kernel_ns == 1_999_000_000
    assert summary.engines == []
    assert pad.class_ == "pad"
    assert pad.library == "onnxruntime"
    assert pad.count == 30
    assert pad.total_ns == 1_200_000_000
    assert codes(summary.findings) == ["pad"]


@pytest.mark.parametrize("marks", [",.", ".,", "\u202f,", "'."], ids=["en", "de", "fr", "ch"])
def test_nsys_stats_in_any_locale(read, marks):
    rows = NSYS_STATS.translate(str.maketrans(",.", marks))

    assert [(each.count, each.total_ns) for each in read(rows).summarize().by_kernel] == [
        (1500, 3_000_000),
        (10, 1_000_000),
    ]


def test_ncus_progress_lines_count_launches(read):
    summary = read(NCU_PROGRESS).summarize()

    assert summary.totals.kernels == 3
    assert summary.totals.kernel_ns is None
    assert [(each.class_, each.count) for each in summary.by_kernel] == [("copy", 2), ("other", 1)]
    assert any("memcpys" in note.message for note in summary.notes)


def test_an_ambiguous_number_is_refused(read):
    with pytest.raises(traceq.TraceqError, match="'2,048' is ambiguous"):
        read('"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n"0","k","Duration","us","2,048"\n')


def test_a_compile_failure_is_not_a_workspace_problem(read):
    failure, slow = read(FAILED_BUILD).explain().findings

    assert failure.code == "build-failure"
    assert slow.code == "slow-build"
    assert slow.cost_ns == 500_200_000_000
    assert "NVRTC Compilation failure" in " ".join(failure.evidence)
    assert "workspace" not in (failure.summary + failure.advice).lower()


def test_layers_that_could_be_sparse_and_are_not(read):
    run = read(
        "[01/01/2024-10:00:00] [I] [TRT] (Sparsity) Layers eligible for sparse math: Conv_1 + Relu_2, Conv_3\n"
        "[01/01/2024-10:00:00] [I] [TRT] (Sparsity) TRT inference plan picked sparse implementation for layers: Conv_3\n"
    )

    assert [(each.code, each.nodes) for each in run.explain().findings] == [("sparsity", ["Conv_1", "Relu_2"])]


def test_trtexec_7s_summary_blocks(read):
    lines = ["Host Latency", "min: 2.5 ms (end to end 2.6 ms)", "median: 3 ms (end to end 3.1 ms)", "GPU Compute"]
    lines += ["min: 1.5 ms", "max: 2.5 ms", "mean: 2.1 ms", "median: 2 ms", "percentile: 2.4 ms at 99%"]

    (engine,) = read("".join(f"[01/05/2021-10:00:00] [I] {line}\n" for line in lines)).summarize().engines

    assert engine.span_ns.median == 2e6
    assert engine.span_ns.p99 == 2.4e6
    assert engine.untraced.latency_ns.median == 3e6
