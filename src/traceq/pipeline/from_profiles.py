"""An engine and its steps from files that are not a trace: layer lists, profiles and Nsight Compute's kernels."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from traceq.attribution import label_transfer, ncu_join
from traceq.pipeline import input_shapes, notes, ort_tensors
from traceq.pipeline.inputs import Inputs
from traceq.records import variant_names
from traceq.records.engine import MeasuredEngine, StoredSamples
from traceq.records.facts import (
    KernelTotal,
    KernelTotals,
    Layer,
    LayerTimes,
    NcuKernel,
    NcuKernels,
    OrtEvent,
    OrtProfile,
    Timing,
)
from traceq.records.options import Warmup
from traceq.records.samples import VariantCost
from traceq.records.steps import LayerLabel, MeasuredStep, StepTiming
from traceq.results import Engine, Stats
from traceq.runtimes.onnxruntime import CPU_PROVIDER, SET_UP_RUNS


def engines(inputs: Inputs, profile: OrtProfile | None, warmup: Warmup) -> list[MeasuredEngine]:
    """The one engine that the most telling file describes, if any does."""
    if profile:
        return [of_ort_profile(profile, warmup)]
    if times := max(inputs.all(LayerTimes), key=lambda times: len(times.layers), default=None):
        engine = Engine(id=0, found_by="layers", inferences=times.runs, steady=times.runs)
        return [MeasuredEngine(engine=engine, steps=layer_steps(times.layers))]
    if profiled := inputs.all(NcuKernels):
        return [_of_ncu(profiled[0].kernels)]
    if lists := inputs.layer_lists():
        return [MeasuredEngine(engine=Engine(id=0, found_by="layers"), steps=layer_steps(lists[-1].layers))]
    if inputs.all(Timing):
        return [MeasuredEngine(engine=Engine(id=0, found_by="timing"), steps=())]
    return []


def kernel_totals(inputs: Inputs) -> tuple[KernelTotal, ...] | None:
    if totals := inputs.one(KernelTotals, "table of kernel totals"):
        if totals.tool == "ncu":
            inputs.notes.append(notes.NCU)
        inputs.notes.append(notes.TOTALS_ONLY)
        return tuple(totals.kernels)
    if profiled := inputs.all(NcuKernels):
        inputs.notes.append(notes.NCU)
        return tuple(KernelTotal(kernel.name, 1, kernel.duration_ns) for kernel in profiled[0].kernels)
    return None


def layer_steps(layers: Sequence[Layer]) -> tuple[MeasuredStep, ...]:
    return tuple(
        MeasuredStep(
            kind="layer",
            name=layer.name,
            number=number,
            timing=StepTiming(own_ns=layer.time_ns),
            label=label_transfer.described(LayerLabel(layer=layer.name), layer),
        )
        for number, layer in enumerate(layers)
    )


def of_ort_profile(profile: OrtProfile, warmup: Warmup) -> MeasuredEngine:
    """A step is the n-th execution of a node within a run. Its time is the host's, less that of its body."""
    threads: dict[int, list[OrtEvent]] = defaultdict(list)
    for run in profile.runs:
        threads[run.thread].append(run)
    steady = [
        run for runs in threads.values() for run in runs[warmup.count :] if run.start - runs[0].start >= warmup.ns
    ]
    steady += _only_runs_once_warm(threads, warmup)
    every_run = input_shapes.nodes_by_run(profile)
    if replays := _replays(every_run):
        steady = [run for run in steady if not every_run[run]]
    counted = set(steady or replays or profile.runs)
    lengths = sorted(run.end - run.start for run in counted)
    periods = [later.start - run.start for runs in threads.values() for run, later in pairwise(runs) if run in counted]
    engine = Engine(
        id=0,
        found_by="layers",
        pid=profile.pid,
        threads=len(threads),
        inferences=len(profile.runs),
        steady=len(steady),
        host_ns=Stats.of(lengths),
        period_ns=Stats.of(periods),
    )
    runs_nodes = {run: nodes for run, nodes in every_run.items() if run in counted}
    samples = StoredSamples(_variants(runs_nodes, input_shapes.of_runs(every_run)))
    if replays:  # the nodes ran only while the graph was made, and their times say nothing of a replay
        steps = tuple(replace(step, timing=StepTiming()) for step in _node_steps(list(every_run.values())))
    else:
        steps = _node_steps(list(runs_nodes.values()))
    return MeasuredEngine(engine=engine, steps=steps, samples=samples)


def _replays(runs: dict[OrtEvent, list[OrtEvent]]) -> list[OrtEvent]:
    """The runs that replay a CUDA graph have no nodes. Nor has one that failed at once, but those are few."""
    bare = [run for run, nodes in runs.items() if not nodes]
    eager = len(runs) - len(bare)
    on_gpu = any(node.provider != CPU_PROVIDER for nodes in runs.values() for node in nodes)
    return bare if on_gpu and (eager == SET_UP_RUNS or eager < len(bare)) else []


def _only_runs_once_warm(threads: dict[int, list[OrtEvent]], warmup: Warmup) -> list[OrtEvent]:
    """A thread's only run is steady once the session has warmed. With no warm-up, it is so already."""
    runs = sorted((run for runs in threads.values() for run in runs), key=lambda run: run.start)
    if not runs or not (warmup.count or warmup.ns):
        return []
    warmed = max([runs[0].start + warmup.ns, *(run.end for run in runs[: warmup.count])])
    return [run for run in runs[warmup.count :] if len(threads[run.thread]) == 1 and run.start >= warmed]


def _variants(runs: dict[OrtEvent, list[OrtEvent]], shapes: dict[OrtEvent, str]) -> tuple[VariantCost, ...]:
    """One for each input shape, the commonest first. All their times are the host's."""
    groups = defaultdict(list)
    for run in runs:
        groups[shapes[run]].append(run)
    steps = list(_node_durations(runs.values())) if len(groups) > 1 else []
    texts = [variant_names.plain(shape) or variant_names.ONLY for shape in groups]
    names = variant_names.unique(texts, [hashlib.md5(shape.encode()).hexdigest() for shape in groups])
    found = []
    for name, (shape, members) in zip(names, groups.items(), strict=True):
        lengths = sorted(run.end - run.start for run in members)
        middle, spread = lengths[len(lengths) // 2], lengths[len(lengths) * 3 // 4] - lengths[len(lengths) // 4]
        durations = _node_durations(runs[run] for run in members) if steps else {}
        means = tuple(round(sum(durations.get(step, ())) / len(members)) for step in steps)
        marks = (f"shape={shape}",) if shape else ()
        found.append(VariantCost("", len(members), middle, spread, middle, means, name=name, marks=marks))
    return tuple(sorted(found, key=lambda variant: -variant.inferences))


def _node_durations(runs: Iterable[list[OrtEvent]]) -> dict[tuple[str, str, int], list[int]]:
    durations: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for nodes in runs:
        repeats: Counter[str] = Counter()
        for node in nodes:
            durations[node.name, node.op_type, repeats[node.name]].append(node.end - node.start - node.body_ns)
            repeats[node.name] += 1
    return durations


def _node_steps(runs: list[list[OrtEvent]]) -> tuple[MeasuredStep, ...]:
    tensors = ort_tensors.by_node(runs)
    return tuple(
        MeasuredStep(
            kind="layer",
            name=name,
            number=number,
            timing=StepTiming(seen=len(times), host_ns=round(sum(times) / len(runs))),
            label=LayerLabel(
                layer=name, ort_op=op_type or None, input_tensors=tensors[name][0], output_tensors=tensors[name][1]
            ),
        )
        for number, ((name, op_type, _), times) in enumerate(_node_durations(runs).items())
    )


def _of_ncu(kernels: Sequence[NcuKernel]) -> MeasuredEngine:
    """If the kernels repeat whole, each repeat is an inference, and a step's duration is its mean over them."""
    period = len(kernels)
    if kernels[0].layer:
        period = _period([(kernel.layer, kernel.myelin_op, kernel.name) for kernel in kernels])
    steps = []
    for number, kernel in enumerate(kernels[:period]):
        repeats, before = kernels[number::period], kernels[max(number - 1, 0)]
        times = Stats.of([repeat.duration_ns for repeat in repeats if repeat.duration_ns is not None])
        same_range = bool(kernel.layer) and (before.layer, before.myelin_op) == (kernel.layer, kernel.myelin_op)
        label = LayerLabel(
            layer=kernel.layer,
            myelin_op=kernel.myelin_op,
            same_range_as_previous=same_range and before.name != kernel.name,
        )
        timing = StepTiming(seen=len(repeats), own_ns=times.mean if times else None)
        ncu = ncu_join.metrics(repeats[-1])
        steps.append(MeasuredStep(kind="kernel", name=kernel.name, number=number, timing=timing, label=label, ncu=ncu))
    engine = Engine(id=0, found_by="ncu", kernels=period if period < len(kernels) else None)
    return MeasuredEngine(engine=engine, steps=tuple(steps))


def _period(sequence: Sequence[Hashable]) -> int:
    """By the longest prefix that is also a suffix."""
    border = [0] * len(sequence)
    for at in range(1, len(sequence)):
        length = border[at - 1]
        while length and sequence[at] != sequence[length]:
            length = border[length - 1]
        border[at] = length + 1 if sequence[at] == sequence[length] else length
    return len(sequence) - border[-1]
