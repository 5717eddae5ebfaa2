"""Works out a run: reads its files, finds its engines, and classifies and attributes their steps."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from traceq.attribution import label_transfer
from traceq.common.files import Scratch
from traceq.db.session import Session
from traceq.errors import InputError, TraceqError
from traceq.pipeline import (
    choose_model,
    classify,
    cpu_fallback,
    from_profiles,
    from_trace,
    load_timeline,
    log_layers,
    merge_files,
    notes,
)
from traceq.pipeline.inputs import Inputs, gather
from traceq.records import baseline_v1
from traceq.records.engine import CpuNode, Draft, NodeRow, Worked
from traceq.records.facts import (
    BaselineFile,
    KernelTotal,
    KernelTotals,
    LayerInfo,
    LayerTimes,
    NcuKernels,
    OrtProfile,
    Timing,
    TraceFile,
)
from traceq.records.options import Options, Warmup
from traceq.results import Engine, LogEvent, Note
from traceq.timeline.build import Timeline


@dataclass
class Analysis:
    session: Session
    engines: list[Worked]
    timeline: Timeline | None
    has_kernels: bool  # a file lists the kernels of the whole run
    log: list[LogEvent]
    cpu_nodes: list[CpuNode]
    logged_cpu_nodes: int | None  # how many, by the logs alone
    notes: list[Note]
    models: list[Path]
    files: list[Path]  # all that was read, and must never be written

    def comparable(self) -> list[Worked]:
        """The engines, with what it takes to compare like variants."""
        if self.timeline:
            from_trace.add_detail(self.session, self.engines)
        return self.engines


def analyse(paths: Sequence[Path], options: Options, opening: Future[Session] | None = None) -> Analysis:
    warmup = Warmup.parse(options.warmup)
    opening = opening or Session.in_background(options.threads)
    with Scratch() as scratch:
        inputs = gather(paths, options, scratch)
        trace, profile = inputs.one(TraceFile, "trace"), inputs.one(OrtProfile, "ONNX Runtime profile")
        timeline = load_timeline.timeline_of(trace, profile, options, scratch)
    if options.range is not None and trace is None:
        raise TraceqError("--range needs a trace, and none of the files is one")
    options.progress("Attributing")
    session = opening.result()
    from_trace.provide(session, cache(lambda: timeline or load_timeline.nothing()), warmup)
    totals = None if timeline else _totals(inputs)
    if totals is not None:
        session.provide("kernel_totals", KernelTotal, totals)
    names = timeline.kernel_names() if timeline else [kernel.name for kernel in totals or ()]

    if stored := inputs.one(BaselineFile, "baseline"):
        if len(inputs.facts) > 1:
            raise InputError(
                stored.path,
                "a baseline is a whole run, and takes no other files. To compare with it, "
                "use --baseline or traceq diff",
            )
        engines = baseline_v1.loads(stored.content, stored.path)
        classify.provide(session, [], None)
        for each in engines:
            classify.describe_nodes(each.steps + each.layers, each.nodes)
    else:
        engines = from_trace.engines(session, timeline) if timeline else _without_trace(inputs, profile, warmup)
        _work_out(session, inputs, engines, names, profile if trace else None, options)
    engines = _chosen(engines, options.engine)
    merge_files.add_timing(inputs, engines)

    cpu_nodes = [node for each in engines for node in each.cpu_nodes] or cpu_fallback.from_log(
        inputs.log, None, next(iter(inputs.models), None)
    )
    session.provide("engine_rows", Engine, [each.engine for each in engines])
    session.provide("step_records", Draft, [step for each in engines for step in each.steps])
    session.provide("node_rows", NodeRow, [node for each in engines for node in each.nodes])
    session.provide("totals_without_engines", KernelTotal, [] if engines else totals or [])
    session.provide("cpu_nodes", CpuNode, cpu_nodes)
    session.provide("log_events", LogEvent, inputs.log.events)
    session.provide("log_layers", log_layers.LogLayer, log_layers.resolve(inputs, engines) if inputs.log.events else [])
    model_files = [graph.model.path for graph in (*inputs.models, *inputs.pinned.values())]
    files = [*(fact.path for fact in inputs.facts), *model_files, *filter(None, (options.rules, options.labels_from))]
    remarks = inputs.notes + notes.of_engines(engines)
    if timeline:
        remarks += [] if engines else [notes.NO_INFERENCES if len(timeline.events["kind"]) else notes.NO_KERNELS]
        remarks += [notes.LOST_EVENTS] if timeline.lost_events else []
        remarks += [notes.irregular(strays)] if (strays := timeline.kernels_between_cycles()) else []
    return Analysis(
        session,
        engines,
        timeline,
        bool(timeline or totals),
        inputs.log.events,
        cpu_nodes,
        cpu_fallback.count(cpu_nodes, inputs.log),
        remarks,
        model_files,
        files,
    )


def _totals(inputs: Inputs) -> list[KernelTotal] | None:
    if totals := inputs.one(KernelTotals, "table of kernel totals"):
        inputs.notes += [notes.NCU, notes.TOTALS_ONLY] if totals.tool == "ncu" else [notes.TOTALS_ONLY]
        return totals.kernels
    for profiled in inputs.all(NcuKernels):
        inputs.notes.append(notes.NCU)
        return [KernelTotal(kernel.name, 1, kernel.duration_ns) for kernel in profiled.kernels]
    return None


def _without_trace(inputs: Inputs, profile: OrtProfile | None, warmup: Warmup) -> list[Worked]:
    """The one engine that the most telling file describes."""
    if profile:
        return [from_profiles.of_profile(profile, warmup.count, warmup.ns)]
    if times := max(inputs.all(LayerTimes), key=lambda each: len(each.layers), default=None):
        return [
            Worked(
                Engine(0, "layers", inferences=times.runs, steady=times.runs), from_profiles.layer_steps(times.layers)
            )
        ]
    for profiled in inputs.all(NcuKernels):
        return [from_profiles.of_ncu(profiled.kernels)]
    for info in merge_files.layer_lists(inputs)[-1:]:
        return [Worked(Engine(0, "layers"), from_profiles.layer_steps(info.layers))]
    return [Worked(Engine(0, "timing"), [])] if inputs.all(Timing) else []


def _work_out(
    session: Session,
    inputs: Inputs,
    engines: list[Worked],
    names: list[str],
    beside: OrtProfile | None,
    options: Options,
) -> None:
    """`beside` is ONNX Runtime's profile of the traced run."""
    for number in inputs.pinned.keys() - {each.engine.id for each in engines}:
        raise TraceqError(f"--onnx {number}=… names no engine. {_listed(engines)}")
    tactics = [layer.tactic for info in merge_files.layer_lists(inputs) for layer in info.layers if layer.tactic]
    own = [name for each in engines for step in each.steps if (name := classify.kernel_of(step))]
    generated = [
        layer.name
        for times in inputs.all(LayerTimes)
        for layer in times.layers
        if layer.name.startswith(classify.GENERATED)
    ]
    classify.provide(session, [*names, *tactics, *own, *generated], options.rules)

    if options.labels_from:
        _borrow_labels(inputs, engines, options)
    if inputs.all(LayerInfo) and any(not each.steps[0].layer for each in engines if each.steps):
        classify.classify(session, [step for each in engines for step in each.steps])
        merge_files.label_from_layers(inputs, engines)
    merge_files.add_layer_info(inputs, engines)
    merge_files.add_layer_times(inputs, engines)
    merge_files.add_ncu(inputs, [each for each in engines if each.engine.found_by != "ncu"])
    for each in engines:
        if beside and each.engine.pid == beside.pid:
            warmup = Warmup.parse(options.warmup)
            each.layers = from_profiles.of_profile(beside, warmup.count, warmup.ns).steps

    steps = [step for each in engines for step in (*each.steps, *each.layers)]
    classify.classify(session, steps)
    for each in engines:
        graph = choose_model.attribute(each, inputs)
        profile = next((fact for fact in inputs.all(OrtProfile) if fact.pid == each.engine.pid), None)
        if profile or len(engines) == 1 or any(step.library == "onnxruntime" for step in each.steps):
            cpu_fallback.add(each, profile, inputs.log, graph)
    classify.classify(session, steps)


def _borrow_labels(inputs: Inputs, engines: list[Worked], options: Options) -> None:
    assert options.labels_from is not None
    name = options.labels_from.name
    sources = analyse([options.labels_from], Options(cache=options.cache, progress=options.progress)).engines
    for each in engines:
        if any(step.layer for step in each.steps):
            continue
        if any(label_transfer.from_trace(each.steps, source.steps) for source in sources):
            inputs.note(
                "borrowed-labels",
                f"Engine {each.engine.id} takes its layer names from {name}, which launches the same kernels.",
            )
        elif any(source.engine.found_by == "layers" for source in sources):
            inputs.facts += gather([options.labels_from], replace(options, onnx=()), Scratch()).facts
        else:
            inputs.note(
                "mismatch",
                f"{name} gives engine {each.engine.id} no labels: "
                "none of its labelled engines launches the same kernels.",
            )


def _chosen(engines: list[Worked], wanted: str | None) -> list[Worked]:
    chosen = [each for each in engines if wanted is None or each.engine.answers_to(wanted)]
    if wanted is not None and not chosen:
        raise TraceqError(f"--engine {wanted} matches no engine. {_listed(engines)}")
    return chosen


def _listed(engines: list[Worked]) -> str:
    names = [f"{each.engine.id}{f' ({each.engine.model})' if each.engine.model else ''}" for each in engines]
    return f"The run has engine{'s' * (len(names) > 1)} {', '.join(names)}" if names else "The files show none"
