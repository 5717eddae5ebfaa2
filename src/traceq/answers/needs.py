"""What each finding must see before its absence means anything."""

from collections.abc import Callable
from dataclasses import dataclass

from traceq.answers.findings.request_gate import has_ranges
from traceq.pipeline.run_record import RunRecord
from traceq.records.steps import StepRecord
from traceq.runtimes.log_kinds import LogKind


@dataclass(frozen=True)
class Need:
    file: str  # that would meet it, as the user is told
    is_met: Callable[[RunRecord], bool]


def _all_engines_have(run: RunRecord, test: Callable[[StepRecord], object]) -> bool:
    return bool(run.engines) and all(any(map(test, record.steps)) for record in run.engines)


def _is_gpu_work(step: StepRecord) -> bool:
    """A node in ONNX Runtime's profile shows nothing of what it launches."""
    return step.kind != "layer" or not step.label.ort_op


def _steps(run: RunRecord) -> bool:
    return _all_engines_have(run, _is_gpu_work)


def _steps_or_totals(run: RunRecord) -> bool:
    return _steps(run) or bool(run.kernel_totals)


def _times(run: RunRecord) -> bool:
    return _all_engines_have(run, lambda step: step.timing.own_ns) or bool(run.kernel_totals)


def _inside_regions(run: RunRecord) -> bool:
    return _steps(run) and not any(step.is_opaque for record in run.engines for step in record.steps)


def _plugins(run: RunRecord) -> bool:
    """Only the model or a layer's type says for certain what is a plugin."""
    known = all(record.engine.model or any(step.label.layer_type for step in record.steps) for record in run.engines)
    return known and _all_engines_have(run, lambda step: step.label.layer and _is_gpu_work(step))


def _precisions(run: RunRecord) -> bool:
    return _all_engines_have(run, lambda step: step.work.precision)


def _kernel_names(run: RunRecord) -> bool:
    return _all_engines_have(run, lambda step: step.kind == "kernel" or step.label.tactic)


def _trace(run: RunRecord) -> bool:
    return run.trace is not None and any(record.engine.steady for record in run.engines)


def _grids(run: RunRecord) -> bool:
    sized = all((gpu := run.gpus.get(record.engine.id)) and gpu.sms for record in run.engines)
    return sized and _all_engines_have(run, lambda step: step.timing.grid)


def _ranges(run: RunRecord) -> bool:
    trace = run.unmerged or run.trace
    return trace is not None and _trace(run) and (has_ranges(trace) or run.range is not None)


def _transfer_times(run: RunRecord) -> bool:
    return _trace(run) or any(record.engine.transfer_ns for record in run.engines)


def _enqueue_times(run: RunRecord) -> bool:
    return _trace(run) or any(record.engine.untraced and record.engine.untraced.enqueue_ns for record in run.engines)


def _logged(run: RunRecord, *kinds: LogKind) -> bool:
    return any(event.kind in kinds for event in run.log)


def _placements(run: RunRecord) -> bool:
    profiled = any(step.label.ort_op for record in run.engines for step in (*record.layers, *record.steps))
    return profiled or run.knows_placement


TRACE = "a trace"
BUILD_LOG = "a build log"
WHOLE_BUILD_LOG = "a finished build's log"
ORT_LOG = "ONNX Runtime's verbose log"

NEEDS = {
    "plugin-copy": Need("a trace with --onnx", _plugins),
    "copy": Need(TRACE, _steps_or_totals),
    "reformat": Need(TRACE, _steps),
    "quantize": Need("detailed layer info", _precisions),
    "precision": Need("detailed layer info", _precisions),
    "fusion-break": Need("a trace with --onnx", lambda run: _plugins(run) and _inside_regions(run)),
    "unfused-attention": Need(TRACE, _inside_regions),
    "cpu-fallback": Need(ORT_LOG, lambda run: _placements(run) or (_trace(run) and _steps(run))),
    "conv-fallback": Need(ORT_LOG, lambda run: "onnxruntime" in run.logs),
    "partitioned": Need(ORT_LOG, lambda run: _placements(run) or _logged(run, "trt_engines")),
    "dla-fallback": Need(WHOLE_BUILD_LOG, lambda run: _logged(run, "build_time", "dla_layer")),
    "pad": Need(TRACE, _times),
    "tail": Need(TRACE, _trace),
    "host-bound": Need("a trace with your own NVTX ranges", _ranges),
    "transfer-bound": Need(TRACE, _transfer_times),
    "pageable-transfer": Need(TRACE, _trace),
    "launch-bound": Need(TRACE, _enqueue_times),
    "small-grid": Need(TRACE, _grids),
    "sparsity": Need(TRACE, lambda run: _kernel_names(run) or _logged(run, "sparse_eligible")),
    "build-failure": Need(BUILD_LOG, lambda run: "tensorrt" in run.logs),
    "run-failure": Need("a log", lambda run: bool(run.logs)),
    "slow-build": Need(WHOLE_BUILD_LOG, lambda run: _logged(run, "build_time")),
}
