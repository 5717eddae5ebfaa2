"""What a reader of the figures must know: how they were come by, what the files lack, and how to capture it."""

from collections import defaultdict
from collections.abc import Iterator

from traceq.common.units import counted, duration
from traceq.records.engine import Worked
from traceq.results import Note

NO_KERNELS = Note(
    "no-kernels",
    "The trace holds no GPU work. Check that the program used the GPU, and that nsys ran with `-t cuda,nvtx`.",
)
NO_INFERENCES = Note(
    "no-inferences",
    "No inferences were found: there are no TensorRT enqueues, graph replays or ONNX Runtime runs, "
    "and the launches do not "
    "repeat. Record with `-t cuda,nvtx`, or put an NVTX range around each inference and name it with --range.",
)
LOST_EVENTS = Note(
    "lost-events", "nsys reports that it dropped CUDA events, so counts and times may be too low. Record a shorter run."
)
NCU = Note(
    "ncu",
    "Nsight Compute shows kernels only, not memcpys. It runs each alone, with cold caches and locked clocks, "
    "so its durations "
    "are longer than in a real run and do not add up to a latency. Add an nsys trace of the engine for that.",
)
TOTALS_ONLY = Note(
    "totals-only",
    "These are totals for the whole run: inferences and nodes are unknown. For those, "
    "give traceq a trace from `nsys profile -t cuda,nvtx`.",
)


def irregular(kernels: int) -> Note:
    return Note(
        "irregular",
        f"Between the inferences lie {counted(kernels, 'more kernel')}, which may be inferences of another shape. "
        "They count as outside. Record with `-t cuda,nvtx`, or use --range.",
    )


def of_engines(engines: list[Worked]) -> list[Note]:
    """A note that holds for several engines is given once."""
    found: dict[tuple[str, str], list[int]] = defaultdict(list)
    for each in engines:
        for note in _of_trace(each) if each.engine.mode else _of_files(each):
            found[note].append(each.engine.id)
    return [Note(code, _whose(ids, len(engines)) + message) for (code, message), ids in found.items()]


def _whose(ids: list[int], engines: int) -> str:
    listed = ", ".join(map(str, ids[:8])) + (", …" if len(ids) > 8 else "")
    return "" if len(ids) == engines else f"Engine{'s' * (len(ids) > 1)} {listed}: "


def _of_trace(worked: Worked) -> Iterator[tuple[str, str]]:
    engine, steps = worked.engine, worked.steps
    if not engine.steady:
        yield (
            "warm-up-only",
            "There are no inferences after the warm-up, so the figures are of cold runs. Record more, "
            "or lower --warmup.",
        )
    if engine.mode == "graph":
        source = (
            "Launches, steps and their times come from the eager warm-up" if steps else "Launches and nodes are unknown"
        )
        yield (
            "graph-level",
            (
                "The CUDA graph replays were traced without their nodes: they give span and period, "
                f"and busy is unknown. {source}. "
                "Record with `--cuda-graph-trace=node`."
            ),
        )
    if engine.found_by == "cycle":
        yield "cycles", "No runtime marks the inferences, so they were found from the repeating sequence of launches."
    untraced = engine.untraced.compute_ns.median if engine.untraced and engine.untraced.compute_ns else None
    span = engine.span_ns.median if engine.span_ns else None
    if engine.launch_bound and not (untraced and span and span <= 1.1 * untraced):
        real = f"Untraced, trtexec measured {duration(untraced)}." if untraced else "Compare runs by busy time."
        how = "is" if untraced else "may be"
        yield "profiler-overhead", f"The span {how} inflated by the profiler, since the GPU waits for launches. {real}"
    if steps and not any(step.layer for step in steps):
        if any(step.library == "onnxruntime" for step in steps):
            remedy = (
                "Stock ONNX Runtime writes none: set enable_profiling = True, "
                "and give traceq the profile JSON of the same run."
            )
        elif engine.mode == "graph-node":
            remedy = (
                "Start tracing, with `-t cuda,nvtx`, before the graph is captured; "
                "or give the engine's layer info or --labels-from."
            )
        else:
            remedy = (
                "Record with `-t cuda,nvtx` an engine built with --profilingVerbosity=layer_names_only or detailed; "
                "or give its "
                "layer info or --labels-from."
            )
        yield "no-layer-names", f"The launches have no layer names. {remedy}"
    elif engine.model_fits is None and any(
        step.foreign_node and not step.nodes and step.role == "compute" for step in steps
    ):
        yield (
            "no-model",
            "Some launches within a ForeignNode name no node. Give the model with --onnx, and traceq will infer them.",
        )


def _of_files(worked: Worked) -> Iterator[tuple[str, str]]:
    steps = worked.steps
    if worked.engine.found_by == "timing":
        yield (
            "timing-only",
            "trtexec's timing has no launches or layers. For those, give traceq a trace, "
            "or the file from --exportProfile.",
        )
    if worked.engine.found_by != "layers":
        return
    if any(step.ort_op for step in steps):
        yield (
            "host-time",
            (
                "ONNX Runtime's node times are the host's, not the GPU's; GPU time and launches are unknown. "
                "Give traceq an nsys trace of the same run with it."
            ),
        )
        return
    if any(step.own_ns is not None for step in steps):
        yield (
            "layer-times",
            "These are trtexec's layer times, which include launch overhead and do not show which kernels ran. "
            "A trace does.",
        )
    else:
        yield (
            "no-times",
            "A layer list has no times or launches. Give traceq a trace with it, "
            "or the file from trtexec's --exportProfile.",
        )
        if not any(step.layer_type for step in steps):
            yield (
                "names-only",
                "It has names only: precision, tactics and Metadata are unknown. "
                "Rebuild the engine with --profilingVerbosity=detailed.",
            )
    if any(step.foreign_node == step.layer and not step.nodes for step in steps):
        yield (
            "opaque-region",
            "A ForeignNode is one row here, and its name marks only its ends. "
            "An nsys trace shows the launches within it.",
        )
