"""The names and numbers in an Nsight Systems export, from 2020 on. Tables and columns come and go between versions."""

REPORT_MAGIC = b"NVIDIA Tegra Profiler Report"  # of the file that is exported

STRINGS = "StringIds"
KERNEL = "CUPTI_ACTIVITY_KIND_KERNEL"
MEMCPY = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSET = "CUPTI_ACTIVITY_KIND_MEMSET"
GRAPH_TRACE = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
RUNTIME = "CUPTI_ACTIVITY_KIND_RUNTIME"
NVTX = "NVTX_EVENTS"
OVERHEAD = "PROFILER_OVERHEAD"
GRAPH_TABLES = ("CUDA_GRAPH_NODE_EVENTS", "CUDA_GRAPH_EVENTS")
GPUS, CUDA_DEVICES = "TARGET_INFO_GPU", "TARGET_INFO_CUDA_DEVICE"
DIAGNOSTICS = "DIAGNOSTIC_EVENT"
GPU_WORK = (KERNEL, MEMCPY, MEMSET, GRAPH_TRACE)
TABLES = (STRINGS, *GPU_WORK, RUNTIME, NVTX, OVERHEAD, *GRAPH_TABLES, GPUS, CUDA_DEVICES, DIAGNOSTICS)

# CUPTI's copy kinds. A transfer may also be to or from an array or managed memory.
HOST_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_HOST = 1, 2, 9
UPLOADS, DOWNLOADS = (HOST_TO_DEVICE, 3, 11), (DEVICE_TO_HOST, 4, 12)
PAGEABLE = 0  # of memory kinds
# Of NVTX events.
PUSH_POP_TYPES, RANGE_TYPES, DOMAIN_TYPE = (59, 70), (59, 60, 70, 71), 75
DOMAIN_MASK = 0x3FFF
# Globs of the API's names, which begin with cu or cuda, and may end in a version.
LAUNCH_CALLS = ("cu*LaunchKernel*", "cu*LaunchCooperativeKernel*", "cu*GraphLaunch*", "cudaLaunch", "cudaLaunch_*")
BEGIN_CAPTURE, END_CAPTURE = "cu*StreamBeginCapture*", "cu*StreamEndCapture*"
LONGEST_CALL_NS = 0x7FFFFFFF


def shared_out(cores: int) -> list[tuple[str, ...]]:
    """TABLES in sets, for as many exports at once. Each export decodes the whole report, so more would be slower.

    Three tables are large: the calls, the ranges and the kernels.
    """
    apart = (RUNTIME, NVTX)[: cores - 1]
    return [tuple(table for table in TABLES if table not in apart), *((table,) for table in apart)]
