"""Adds what a run's other files know to its engines, and warns of those that fit none."""

from traceq.attribution import label_transfer, ncu_join
from traceq.common.units import duration
from traceq.pipeline import from_profiles
from traceq.pipeline.inputs import Inputs
from traceq.records.engine import Worked
from traceq.records.facts import Fact, LayerInfo, LayerTimes, NcuKernels, Timing
from traceq.results import Untraced

UNLIKE = 1.5  # an untraced inference takes between the traced busy time and span, give or take this factor


def layer_lists(inputs: Inputs) -> list[LayerInfo]:
    """The list that says most comes last."""
    return sorted(
        inputs.all(LayerInfo),
        key=lambda info: (
            any(layer.nodes for layer in info.layers),
            info.detailed,
            any(layer.tactic for layer in info.layers),
        ),
    )


def add_layer_info(inputs: Inputs, engines: list[Worked]) -> None:
    for info in layer_lists(inputs):
        fitting = [each for each in engines if label_transfer.shares_names(each.steps, info.layers)]
        for each in fitting if info.detailed else ():
            label_transfer.by_name(each.steps, info.layers)
        if not fitting and engines:
            _mismatch(inputs, info, "its layers are not those of any engine in this run")


def label_from_layers(inputs: Inputs, engines: list[Worked]) -> None:
    for each in engines:
        if each.steps and not any(step.layer for step in each.steps):
            for info in reversed(layer_lists(inputs)):
                if label_transfer.from_layers(each.steps, info.layers):
                    inputs.note(
                        "borrowed-labels",
                        f"Engine {each.engine.id} takes its layer names from {info.path.name}, "
                        "whose tactics fit its launches.",
                    )
                    break


def add_layer_times(inputs: Inputs, engines: list[Worked]) -> None:
    for times in inputs.all(LayerTimes):
        # The console table leaves out the layers that took no time, and the JSON keeps them.
        fitting = [
            each
            for each in engines
            if label_transfer.shares_names([s for s in each.steps if s.own_ns != 0], times.layers)
        ]
        for each in fitting:
            if each.engine.layer_time_ns is None and times.complete:
                each.engine.layer_time_ns = sum(layer.time_ns or 0 for layer in times.layers)
                each.layers = [] if each.engine.found_by == "layers" else from_profiles.layer_steps(times.layers)
        if not fitting and engines:
            _mismatch(inputs, times, "its layers are not those of any engine in this run")


def add_timing(inputs: Inputs, engines: list[Worked]) -> None:
    for timing in inputs.all(Timing):
        listed = [f.layers for f in inputs.facts if isinstance(f, LayerInfo | LayerTimes) and f.path == timing.path]
        labelled = any(step.layer for each in engines for step in each.steps)
        fitting = [
            each
            for each in engines
            if not listed or not labelled or any(label_transfer.shares_names(each.steps, layers) for layers in listed)
        ]
        if len(fitting) != 1:
            if fitting:
                inputs.note(
                    "ignored-file",
                    f"The latency in {timing.path.name} is not used: it does not say which engine it is of. "
                    "Choose one with --engine.",
                )
            continue
        engine, new = fitting[0].engine, timing.untraced
        if timing.gpu and engine.gpu and timing.gpu != engine.gpu:
            _mismatch(inputs, timing, f"it was measured on {timing.gpu}, and the trace on {engine.gpu}")
            continue
        untraced = (new.compute_ns and new.compute_ns.median) or 0
        least, most = ((each and each.median) or 0 for each in (engine.busy_ns, engine.span_ns))
        if untraced and least and not least / UNLIKE <= untraced <= most * UNLIKE:
            _mismatch(inputs, timing, f"its inferences take {duration(untraced)}, and the trace's {duration(most)}")
            continue
        old = engine.untraced or new
        engine.untraced = Untraced(
            old.compute_ns or new.compute_ns, old.latency_ns or new.latency_ns, old.enqueue_ns or new.enqueue_ns
        )
        if engine.mode is None:  # no trace, so these are the only times
            engine.span_ns, engine.gpu = engine.untraced.compute_ns, engine.gpu or timing.gpu
            engine.transfer_ns, engine.period_ns = (
                engine.transfer_ns or timing.transfer_ns,
                engine.period_ns or timing.period_ns,
            )
            engine.inferences = engine.steady = engine.inferences or (engine.span_ns.n if engine.span_ns else None)


def add_ncu(inputs: Inputs, engines: list[Worked]) -> None:
    for profiled in inputs.all(NcuKernels):
        joined = [ncu_join.join(each.steps, profiled.kernels) for each in engines]
        if engines and not any(joined):
            _mismatch(
                inputs, profiled, "its kernels are not those of any engine in this run; it may be of another build"
            )


def _mismatch(inputs: Inputs, fact: Fact, why: str) -> None:
    inputs.note("mismatch", f"{fact.path.name} does not belong with the other files, and is not used: {why}.")
