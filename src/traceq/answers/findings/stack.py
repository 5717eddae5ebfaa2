"""The runtime and version that an engine ran on, and every piece of advice that depends on them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from traceq.pipeline.run_record import RunRecord
from traceq.records.engine import EngineRecord
from traceq.runtimes.runtime import ONNXRUNTIME, TENSORRT

Runtime = Literal["tensorrt", "onnxruntime", "provider", "unknown"]  # provider: TensorRT within ONNX Runtime
Version = tuple[int, int]
T = TypeVar("T")

WITHIN_ORT: tuple[Runtime, ...] = ("onnxruntime", "provider")
STRONGLY_TYPED_SINCE = (11, 0)  # with no precision flags, no calibrator, and trtexec's CUDA graph on by default
OPTIMIZATION_LEVEL_SINCE = (8, 6)
NO_CUDNN_SINCE = (10, 0)  # among the default tactic sources
OLD_LAYER_NAME = re.compile(r"__myl_bb\d|put reformatter \d")  # gone since TensorRT 10
ORT_STATEMENTS = ("cpu_node", "shape_node", "cpu_placed", "all_on_cpu", "memcpy_node", "memcpy_count")
NO_VERSION = "The files do not show TensorRT's version."
CONVERT = "convert the model to FP16, as with ModelOpt's AutoCast"
ORT_GRAPH_NEEDS = "It needs IOBinding, fixed shapes, no If, Loop or Scan, and no node that falls back to the CPU."


@dataclass(frozen=True)
class Stack:
    runtime: Runtime
    version: Version | None = None  # TensorRT's
    is_11_or_later: bool | None = None  # None where the files do not tell
    graph_asked: bool | None = None  # of trtexec
    failed_capture: bool = False

    def by_version(self, before: str, since: str, changed_in: Version = STRONGLY_TYPED_SINCE) -> str:
        """One sentence of the two, or both if the version is unknown."""
        is_since = self._is_since(changed_in)
        if is_since is None:
            major, minor = changed_in
            if minor:
                return f"{NO_VERSION} Before {major}.{minor}, {before}; from {major}.{minor}, {since}."
            return f"{NO_VERSION} Up to {major - 1}, {before}; from {major}, {since}."
        sentence = since if is_since else before
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _is_since(self, version: Version) -> bool | None:
        if version == STRONGLY_TYPED_SINCE:
            return self.is_11_or_later
        return None if self.version is None else self.version >= version

    def cuda_graph(self) -> str:
        if self.failed_capture:
            return (
                "trtexec tried a CUDA graph, and the capture failed. Remove what makes the host wait within an "
                "inference: shapes that depend on the data (NonZero, NMS), a Loop or If, or a plugin that synchronises."
            )
        if self.runtime == "onnxruntime":
            return f"Set the CUDA provider's enable_cuda_graph. {ORT_GRAPH_NEEDS}"
        if self.runtime == "provider":
            return f"Set the TensorRT provider's trt_cuda_graph_enable. {ORT_GRAPH_NEEDS}"
        if self.runtime == "unknown":
            return "Capture the inference in a CUDA graph. The files do not show which runtime launches it."
        if self.graph_asked:
            return "trtexec's CUDA graph is on already. In your own program, capture the enqueue in one too."
        in_trtexec = self.by_version("give trtexec --useCudaGraph", "leave out trtexec's --noCudaGraph")
        return f"Capture the inference in a CUDA graph. {in_trtexec}"

    def half_precision(self) -> str:
        """For a whole model."""
        if self.runtime == "tensorrt":
            return self.by_version("build with --fp16, unless the network is strongly typed", CONVERT)
        if self.runtime == "provider":
            return self.by_version("set the provider's trt_fp16_enable", CONVERT)
        return "Convert the model to FP16."

    def narrow_nodes(self) -> str:
        in_model = "convert them in the model and drop the Casts around them"
        if self.runtime != "tensorrt":
            return f"{in_model[0].upper()}{in_model[1:]}."
        lift = f"lift their constraint (trtexec --layerPrecisions) or, in a strongly typed network, {in_model}"
        return self.by_version(lift, "convert them in the model" if self.is_11_or_later is None else in_model)

    def io_formats(self) -> str:
        advice = "Pass inputs and outputs in the engine's own type and layout."
        if self.runtime != "tensorrt":
            return advice
        flags = "with trtexec's --inputIOFormats and --outputIOFormats"
        only_layout = "the layout with those flags" if self.is_11_or_later is None else f"the layout {flags}"
        return f"{advice} " + self.by_version(f"set both {flags}", f"set the type in the model, and {only_layout}")

    def channels_last(self) -> str:
        if self.runtime in WITHIN_ORT:
            return "Set the CUDA provider's prefer_nhwc = 1 (from ONNX Runtime 1.20, with cuDNN 9), and measure again."
        if self.runtime == "tensorrt":
            return "Look for a plugin that calls it. " + self.by_version(
                "try a build with --tacticSources=-CUDNN", "the builder leaves cuDNN out by default", NO_CUDNN_SINCE
            )
        return "The files do not show the runtime. Keep tensors in NHWC: in ONNX Runtime, with prefer_nhwc = 1."

    def bind_buffers(self) -> str:
        return "Give them to ONNX Runtime with IOBinding." if self.runtime in WITHIN_ORT else ""

    def calibrator(self) -> str:
        """For quantised layers without Q/DQ nodes."""
        if self.is_11_or_later or self.runtime == "onnxruntime":
            return "The files show no Q/DQ nodes: give --onnx to name the tensors."
        return (
            "The files show no Q/DQ nodes: with a calibrator, which TensorRT has only up to 10, the builder picks "
            "each layer's type by speed."
        )

    def faster_build(self) -> str:
        if self.runtime in WITHIN_ORT:
            return "Keep caches between builds: set the provider's trt_timing_cache_enable and trt_engine_cache_enable."
        advice = "Keep a timing cache between builds (trtexec --timingCacheFile), and use fewer optimisation profiles."
        if self.version is None:
            return f"{advice} From TensorRT 8.6, lower --builderOptimizationLevel while you iterate."
        if self.version >= OPTIMIZATION_LEVEL_SINCE:
            return f"{advice} Lower --builderOptimizationLevel while you iterate."
        return advice


def stack_of(run: RunRecord, records: Sequence[EngineRecord]) -> Stack:
    """Of these engines. Logs that disagree tell nothing."""
    runtime = _runtime(run, records)
    if runtime == "onnxruntime":
        return Stack(runtime)
    versions = {setup.version for setup in run.setups if setup.version}
    new_enough = {version >= STRONGLY_TYPED_SINCE for version in versions}
    labels = [step.label for record in records for step in record.steps]
    if any(OLD_LAYER_NAME.search(name) for label in labels for name in (label.layer, label.myelin_op) if name):
        new_enough.add(False)
    asked = {setup.graph_asked for setup in run.setups if setup.graph_asked is not None}
    return Stack(
        runtime,
        version=_agreed(versions),
        is_11_or_later=_agreed(new_enough),
        graph_asked=_agreed(asked),
        failed_capture=any(setup.capture_failed for setup in run.setups),
    )


def _agreed(values: set[T]) -> T | None:
    return next(iter(values)) if len(values) == 1 else None


def _runtime(run: RunRecord, records: Sequence[EngineRecord]) -> Runtime:
    steps = [step for record in records for step in record.steps]
    labelled = {step.label.runtime for step in steps}
    libraries = {step.work.library for step in steps} if records else {work.library for work in run.kernels.values()}
    in_ort = ONNXRUNTIME in labelled or "onnxruntime" in libraries
    in_ort = in_ort or any(record.engine.found_by == "run" for record in records)
    in_tensorrt = TENSORRT in labelled or any(record.engine.untraced for record in records)
    if not (in_ort or in_tensorrt):  # only then do the logs speak for these engines
        in_ort = any(event.kind in ORT_STATEMENTS for event in run.log)
        in_tensorrt = bool(run.setups) or any(event.kind in ("layer_time", "build_time") for event in run.log)
    if in_ort:
        return "provider" if in_tensorrt else "onnxruntime"
    return "tensorrt" if in_tensorrt else "unknown"
