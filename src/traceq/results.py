"""The answers that traceq gives, as typed values. Their fields are the JSON keys; `class_` is written `class`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, get_args

from traceq.common.dtypes import BITS, DType
from traceq.common.file_names import as_text
from traceq.common.name_folding import fold
from traceq.common.stats import VALUES_NEEDED, median, percentile

SCHEMA = 1

Class = Literal[
    "conv", "gemm", "sparse_gemm", "attention", "norm", "softmax", "reduce", "pool", "resize", "pointwise", "fused",
    "gather", "pad", "cast", "copy", "reformat", "comm", "dla", "other",
]  # fmt: skip
Library = Literal[
    "tensorrt", "myelin", "onnxruntime", "cudnn", "cublas", "cutlass", "cusparselt", "pytorch", "triton", "nccl",
    "other",
]  # fmt: skip
Role = Literal["compute", "overhead"]
Precision = Literal["fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4"]
StepKind = Literal["kernel", "memcpy", "memset", "layer"]
Mode = Literal["eager", "graph-node", "graph"]
# The first six are ways to find the inferences of a trace. The rest name the file that stands in for one.
FoundBy = Literal["enqueue", "graph", "run", "range", "cycle", "pass", "layers", "ncu", "timing", "log"]
Bound = Literal["memory", "compute", "small"]
Limit = Literal["math", "memory", "small", "launch"]
PartName = Literal["gpu", "transfer", "contention", "profiler", "allocation", "sync", "launch", "host"]
SlowCause = Literal[PartName, "variant", "pageable-transfer"]
DiffVerdict = Literal["slower", "faster", "same", "unclear"]
CheckVerdict = Literal["pass", "fail", "unknown"]
Measure = Literal["busy", "layer_time", "host_time", "span", "none"]
MatchedBy = Literal["nodes", "names", "layers", "classes"]
Cause = Literal[
    "nodes-added", "nodes-removed", "fusion-lost", "fusion-gained", "overhead-added", "overhead-removed",
    "other-shape", "other-precision", "other-kernel", "same-kernel", "unknown",
]  # fmt: skip
Breakdown = Literal["group", "step", "layer", "op_type", "module", "source", "precision"]
MatchKind = Literal["node", "module", "source", "operator", "layer", "kernel"]
TensorRole = Literal["input", "output", "weight"]
TensorOrigin = Literal["engine", "profile", "model"]
Dims = tuple[int | str | None, ...]  # a side that varies has the model's name for it, or None

CLASSES: tuple[Class, ...] = get_args(Class)
LIBRARIES: tuple[Library, ...] = get_args(Library)
ROLES: tuple[Role, ...] = get_args(Role)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
STEP_KINDS: tuple[StepKind, ...] = get_args(StepKind)
MODES: tuple[Mode, ...] = get_args(Mode)
FOUND_BY: tuple[FoundBy, ...] = get_args(FoundBy)
PARTS: tuple[PartName, ...] = get_args(PartName)  # an instant goes to the first that applies
BOUNDS: tuple[Bound, ...] = get_args(Bound)
BREAKDOWNS: tuple[Breakdown, ...] = get_args(Breakdown)


def hidden(default: Any) -> Any:
    """A field for traceq's own use, which is no JSON key."""
    return field(default=default, metadata={"hidden": True}, repr=False, compare=False)


def public_fields(kind: Any) -> list[str]:
    return [each.name for each in fields(kind) if not each.metadata.get("hidden")]


def plain(value: Any) -> Any:
    """A result as JSON's types."""
    if is_dataclass(value):
        return {name.rstrip("_"): plain(getattr(value, name)) for name in public_fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Note:
    code: str
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_text(self.message))  # most notes name a file

    @property
    def is_warning(self) -> bool:
        """Warnings are about files that are incomplete or do not belong together."""
        return self.code in (
            "mismatch",
            "poor-fit",
            "cut-short",
            "ignored-file",
            "lost-events",
            "several-runs",
            "other-model",
            "missing-weights",
            "invalid-part",
            "beats-floor",
        )


class Result:
    notes: list[Note]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **plain(self)}


@dataclass(frozen=True)
class Stats:
    n: int | None
    mean: int | None
    median: int | None
    p90: int | None = None
    p99: int | None = None
    min: int | None = None
    max: int | None = None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Stats | None":
        if not values:
            return None
        ordered, n = sorted(values), len(values)
        p90 = round(percentile(ordered, 90)) if n >= VALUES_NEEDED["p90"] else None
        p99 = round(percentile(ordered, 99)) if n >= VALUES_NEEDED["p99"] else None
        return cls(n, round(sum(ordered) / n), round(median(ordered)), p90, p99, round(ordered[0]), round(ordered[-1]))


def median_of(stats: Stats | None) -> int | None:
    return stats.median if stats else None


@dataclass(frozen=True)
class Untraced:
    """What trtexec measured itself. `compute_ns` compares with the span; `latency_ns` adds the transfers."""

    compute_ns: Stats | None
    latency_ns: Stats | None
    enqueue_ns: Stats | None
    to_device_ns: Stats | None = None
    to_host_ns: Stats | None = None
    throughput_per_s: float | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClassTime:
    class_: Class
    launches: int | None
    own_ns: int | None


@dataclass(frozen=True)
class Variant:
    inferences: int
    launches: int | None
    busy_ns: Stats | None
    name: str | None = None  # None for replays of a graph traced without its nodes


@dataclass(frozen=True)
class PrecisionTime:
    precision: Precision | None  # None where no file shows it, and for steps that only move data
    role: Role
    own_ns: int | None


@dataclass(frozen=True, kw_only=True)
class Engine:
    id: int
    found_by: FoundBy
    pid: int | None = None
    device: int | None = None
    gpu: str | None = None
    model: str | None = None
    model_fits: bool | None = None
    mode: Mode | None = None
    threads: int | None = None
    inferences: int | None = None
    steady: int | None = None
    launches: int | None = None
    kernels: int | None = None
    transfers: int | None = None
    cpu_nodes: int | None = None
    busy_ns: Stats | None = None
    span_ns: Stats | None = None
    period_ns: Stats | None = None
    transfer_ns: Stats | None = None
    host_ns: Stats | None = None
    layer_time_ns: int | None = None
    launch_bound: bool | None = None
    untraced: Untraced | None = None
    throughput_per_s: float | None = None  # of its steady inferences, on all threads
    classes: list[ClassTime] = field(default_factory=list)
    variants: list[Variant] = field(default_factory=list)
    precisions: list[PrecisionTime] = field(default_factory=list)

    def answers_to(self, name: str) -> bool:
        """An engine goes by its number, or by its model's file name with or without the extension."""
        models = self.model.split(" + ") if self.model else []
        return name in (str(self.id), *models, *(model.rpartition(".")[0] for model in models))


@dataclass(frozen=True)
class Totals:
    kernels: int | None
    kernel_ns: int | None


@dataclass(frozen=True)
class KernelTime:
    name: str
    class_: Class
    library: Library
    count: int | None
    total_ns: int | None


@dataclass(frozen=True)
class Outside:
    launches: int | None
    gpu_ns: int | None


@dataclass(frozen=True)
class LogEvent:
    """Something that a build log or an ONNX Runtime log says. queries/internal/log.sql lists the kinds."""

    kind: str
    line: int
    subject: str = ""
    detail: str = ""
    amount: int | None = None
    text: str = ""


@dataclass(frozen=True)
class Finding:
    code: str
    engine: int | None
    nodes: list[str]
    launches: int | None
    cost_ns: int | None
    summary: str
    evidence: list[str]
    advice: str
    saving_ns: int | None = None  # what following the advice should save, where an estimate is honest


@dataclass(frozen=True)
class Summary(Result):
    totals: Totals
    by_kernel: list[KernelTime]
    outside: Outside
    engines: list[Engine]
    log: list[LogEvent]
    findings: list[Finding]
    notes: list[Note]


@dataclass(frozen=True)
class Ncu:
    """Nsight Compute's view of a step. `bound` is memory, compute or small (too little work to near either peak)."""

    duration_ns: int | None
    memory_pct: float | None
    compute_pct: float | None
    waves: float | None
    bound: Bound | None
    executed_flops: int | None = None  # on the tensor cores, with the padding of tiles
    read_bytes: int | None = None  # from DRAM


@dataclass(frozen=True)
class Stall:
    """A round trip to the host that holds up a step. `nodes` are those that ran on the CPU meanwhile, if known."""

    transfers: int
    to_host_ns: int
    to_device_ns: int
    nodes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Step:
    kind: StepKind
    name: str
    class_: Class = "other"
    library: Library = "other"
    role: Role = "compute"
    layer: str | None = None
    myelin_op: str | None = None
    precision: Precision | None = None
    nodes: list[str] = field(default_factory=list)
    inferred: list[str] = field(default_factory=list)
    serves: list[str] = field(default_factory=list)
    seen: int | None = None
    own_ns: int | None = None
    host_ns: int | None = None
    gap_ns: int | None = None
    bytes: int | None = None
    conversion: str | None = None  # what a reformat changes, where a file says
    ncu: Ncu | None = None
    stall: Stall | None = None
    module: str | None = None  # the deepest that holds all its nodes; "/" for the model itself
    sources: list[str] = field(default_factory=list)  # each as file:line
    candidates: list[str] = field(default_factory=list)  # it may carry out some of these, and nothing says which
    input_types: list[DType] = field(default_factory=list)  # of its layer's tensors, where a file states them
    output_types: list[DType] = field(default_factory=list)


@dataclass(frozen=True)
class Group:
    nodes: list[str]
    serves: list[str]
    role: Role
    launches: int | None
    own_ns: int | None
    host_ns: int | None
    inferred: list[str]
    class_: Class
    label: str | None  # the layer or kernel, where there are no nodes
    bound: Bound | None
    memory_pct: float | None = None  # the shares of peak that `bound` rests on
    compute_pct: float | None = None


@dataclass(frozen=True)
class Row:
    """A line of `attribute --by layer`, `op_type`, `module`, `source` or `precision`."""

    key: str
    launches: int | None
    own_ns: int | None
    host_ns: int | None
    code: str | None = None  # of a source line
    sources: Sequence[str] = hidden(())  # that the key joins
    modules: Sequence[str] = hidden(())  # whose code they are


def time_ns(row: Step | Group | Row) -> int | None:
    """Its time on the GPU or, where the files show only that, on the host."""
    return row.host_ns if row.own_ns is None else row.own_ns


@dataclass(frozen=True)
class Coverage:
    named: float
    inferred: float
    overhead: float
    unknown: float


@dataclass(frozen=True)
class EngineAttribution:
    id: int
    model: str | None
    coverage: Coverage | None
    steps: list[Step]
    groups: list[Group]
    rows: list[Row]
    aliases: Mapping[str, str] | None = hidden(None)  # for the nodes whose names are only counters

    def shown(self, nodes: Iterable[str]) -> list[str]:
        """As people are shown them."""
        return [(self.aliases or {}).get(node, node) for node in nodes]


@dataclass(frozen=True)
class Attribution(Result):
    by: str
    engines: list[EngineAttribution]
    notes: list[Note]
    depth: int | None = hidden(None)


@dataclass(frozen=True)
class NotChecked:
    code: str  # of a finding
    needs: str  # the file that would show it


@dataclass(frozen=True)
class Explanation(Result):
    findings: list[Finding]
    notes: list[Note]
    checked: list[str] = field(default_factory=list)  # the codes of the findings that these files could show
    not_checked: list[NotChecked] = field(default_factory=list)


@dataclass(frozen=True)
class Tensor:
    name: str  # empty in ONNX Runtime's profile
    dims: Dims | None = None  # None if even the rank is unknown
    dtype: DType | None = None
    format: str | None = None  # its layout in memory, where TensorRT states one

    @property
    def bytes(self) -> int | None:
        """Of its elements, without any padding that the layout adds."""
        sides = [side for side in self.dims or () if isinstance(side, int)]
        if self.dims is None or self.dtype is None or len(sides) < len(self.dims):
            return None
        return (math.prod(sides) * BITS[self.dtype] + 7) // 8


@dataclass(frozen=True)
class ShownTensor:
    name: str
    role: TensorRole
    dims: Dims | None
    dtype: DType | None
    format: str | None
    bytes: int | None
    origin: TensorOrigin  # an engine may hold a tensor in another type than the model's


@dataclass(frozen=True, kw_only=True)
class ShownStep(Step):
    grid: list[int] | None  # at its first launch
    tactic: str | None
    layer_type: str | None
    why: str | None  # it moves data
    typical: bool = hidden(True)


@dataclass(frozen=True)
class ShownModule:
    name: str
    class_: str | None


@dataclass(frozen=True)
class ShownSource:
    source: str  # as file:line
    code: str


@dataclass(frozen=True, kw_only=True)
class Match:
    """What a pattern selects in one engine, per inference. With no engine, the figures are the whole run's."""

    engine: int | None
    model: str | None
    matched: list[MatchKind]
    nodes: list[str]
    layers: list[str]
    kernels: list[str]
    own_ns: int | None
    host_ns: int | None
    launches: int | None
    share: float | None
    about: str | None  # what a well-known kernel is for
    fused_with: list[str]  # other nodes of its steps, which share their time
    candidate_of: list[str]  # layers that may carry out its nodes, and are not in its figures on that account
    before: list[str]
    after: list[str]
    modules: list[ShownModule]
    sources: list[ShownSource]
    tensors: list[ShownTensor]  # that enter and leave it
    steps: list[ShownStep]
    serving: list[ShownStep]  # other steps that move data for its nodes; they are not in its figures
    kernel_totals: list[KernelTime]
    log: list[LogEvent]
    findings: list[Finding]
    aliases: Mapping[str, str] | None = hidden(None)  # as in EngineAttribution
    total_ns: int = hidden(0)  # that the share is of


@dataclass(frozen=True)
class Shown(Result):
    pattern: str
    matches: list[Match]
    file: str | None  # the part that was cut out
    notes: list[Note]


@dataclass(frozen=True)
class Gpu:
    name: str | None
    sms: int | None = None
    clock_hz: int | None = None
    bandwidth_bytes_per_s: int | None = None
    l2_bytes: int | None = None
    peaks: Mapping[Precision, int] = field(default_factory=dict)  # dense operations a second; empty if it is unknown
    # The same where FP16 or FP8 products add up in FP32, which halves a GeForce's rate.
    wide_sum_peaks: Mapping[Precision, int] | None = hidden(None)
    sparse_factor: int = hidden(1)  # what 2:4 sparsity multiplies a tensor-core peak by


@dataclass(frozen=True, kw_only=True)
class GroupHeadroom:
    """Per inference. A figure whose shapes are unknown is None."""

    nodes: list[str]
    serves: list[str]
    label: str | None  # the layer or kernel, where there are no nodes
    class_: Class
    launches: int | None
    own_ns: int | None
    duration_ns: int | None  # the union of its launches
    precision: Precision | None
    shapes: str | None
    flops: int | None
    read_bytes: int | None
    written_bytes: int | None
    floor_ns: int | None
    limit: Limit | None
    executed_flops: int | None  # by ncu's counters
    useful_share: float | None  # of those
    shown: Sequence[str] = hidden(())  # its nodes, or those that it serves, as people are shown them
    beats_floor: bool = hidden(False)  # so the floor is withheld
    attention: str | None = hidden(None)  # the Softmax of the unfused attention that it is part of
    counted_bytes: int | None = hidden(None)  # read from DRAM, by ncu's counters

    @property
    def is_known(self) -> bool:
        return self.flops is not None and self.read_bytes is not None

    @property
    def above_floor_ns(self) -> int:
        return (self.duration_ns or 0) - (self.floor_ns or 0)


@dataclass(frozen=True, kw_only=True)
class EngineHeadroom:
    id: int
    model: str | None
    summary: str = ""
    busy_ns: int | None
    flops: int | None  # those that are known, and floor_ns likewise
    floor_ns: int | None
    known_share: float | None  # of busy_ns
    groups: list[GroupHeadroom]
    gpu: Gpu


@dataclass(frozen=True)
class Headroom(Result):
    gpu: Gpu | None  # the first engine's
    engines: list[EngineHeadroom]
    notes: list[Note]


@dataclass(frozen=True)
class RequestStats:
    n: int
    range: str | None = None  # with N for its counters; None where the requests are inferences
    latency_ns: Stats | None = None  # as traced
    less_profiler_ns: Stats | None = None


@dataclass(frozen=True)
class Part:
    part: PartName
    name: str | None  # the engine for `gpu`, and the program's innermost range for `host`
    mean_ns: int
    typical_ns: int  # the mean over the requests that are not slow


@dataclass(frozen=True)
class Bottleneck:
    """The stage that sets a pipeline's rate."""

    name: str
    ns: int  # a request
    busy_share: float


@dataclass(frozen=True, kw_only=True)
class SlowRequest:
    name: str
    latency_ns: int
    excess_ns: int  # over the median, less the profiler's stalls
    cause: SlowCause | None
    where: str | None
    cause_ns: int | None
    request: int = hidden(0)  # its row of the requests


@dataclass(frozen=True, kw_only=True)
class Latency(Result):
    requests: RequestStats
    throughput_per_s: float | None = None
    gpu_busy_share: float | None = None
    parts: list[Part] = field(default_factory=list)
    queued_ns: Stats | None = None  # behind the engine's previous inference, where the requests are inferences
    bottleneck: Bottleneck | None = None
    slow: list[SlowRequest] = field(default_factory=list)
    notes: list[Note]


@dataclass(frozen=True)
class Pair:
    base: int | None
    new: int | None


@dataclass(frozen=True, kw_only=True)
class Change:
    cause: Cause
    nodes: list[str]  # by their names in the new model, if it has them
    base_ns: int
    new_ns: int
    base_launches: int | None
    new_launches: int | None
    label: str | None = None  # the layers or class, where there are no nodes
    noise: bool = False  # the row that holds every change within noise
    inferred: bool = False
    module: str | None = None  # the deepest that holds its work
    shown: Sequence[str] = hidden(())  # its nodes, as people are shown them
    new_nodes: Sequence[str] = hidden(())  # those of the new run's steps
    modules: Sequence[str] = hidden(())  # that of each block that is folded into it
    is_whole: bool = hidden(False)  # the modules say more than the nodes would
    for_precision: bool = hidden(False)  # it is the reformats beside modules of another precision
    round_trip: bool = hidden(False)  # its times are waits for the host, and not launches

    @property
    def where(self) -> str:
        """For people."""
        place = " ".join(filter(None, (self.label, fold(self.modules if self.is_whole else self.shown or self.nodes))))
        return f"{place}, beside {fold(self.modules)}" if self.for_precision and self.modules else place


@dataclass(frozen=True, kw_only=True)
class EngineDiff:
    id: int
    new_id: int
    verdict: DiffVerdict
    summary: str
    matched_by: MatchedBy
    measure: Measure  # what the changes add up to
    launches: Pair
    transfers: Pair
    busy_ns: Pair
    span_ns: Pair
    period_ns: Pair
    transfer_ns: Pair
    total_ns: Pair
    changes: list[Change]
    judged: float  # the share of the engine's GPU time that the verdict rests on
    runs: Pair
    interval: list[float] | None  # of new over base, with 90% confidence; it takes three runs a side
    headline: str = hidden("")  # the summary's first sentence
    detail: str = hidden("")  # and the rest of it


@dataclass(frozen=True)
class PartChange:
    part: PartName
    name: str | None  # the program's range, for `host`
    base_ns: int
    new_ns: int


@dataclass(frozen=True)
class RequestChange:
    """A typical request changed, and the GPU's part of it did not."""

    summary: str
    typical_ns: Pair  # less the profiler's stalls
    change: PartChange  # the largest


@dataclass(frozen=True)
class Diff(Result):
    verdict: DiffVerdict
    summary: str
    engines: list[EngineDiff]
    notes: list[Note]
    headline: str = hidden("")  # the summary's first sentence
    request: RequestChange | None = None


@dataclass(frozen=True, kw_only=True)
class LimitResult:
    name: str
    engine: int | None = None
    metric: str
    unit: str
    level: str
    verdict: CheckVerdict
    actual: float | None = None
    limit: float | None = None
    baseline: float | None = None
    reason: str = ""
    culprits: list[str] = field(default_factory=list)
    judged: float | None = None  # these three are as in EngineDiff
    runs: Pair
    interval: list[float] | None = None
    blamed: tuple[str, int] | None = hidden(None)  # the file and line of its first culprit


@dataclass(frozen=True)
class Check(Result):
    verdict: CheckVerdict
    limits: list[LimitResult]
    notes: list[Note]
