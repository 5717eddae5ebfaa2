"""An engine and its steps from files that are not a trace: layer lists, profiles and Nsight Compute's kernels."""

from collections import Counter, defaultdict
from itertools import pairwise

from traceq.attribution import label_transfer, ncu_join
from traceq.records.engine import Draft, Shape, Worked
from traceq.records.facts import Layer, NcuKernel, OrtEvent, OrtProfile
from traceq.results import Engine, Stats


def layer_steps(layers: list[Layer]) -> list[Draft]:
    steps = [
        Draft("layer", each.name, layer=each.name, step=at, own_ns=each.time_ns, median_ns=each.time_ns)
        for at, each in enumerate(layers)
    ]
    for step, layer in zip(steps, layers, strict=True):
        label_transfer.describe(step, layer)
    return steps


def of_profile(profile: OrtProfile, warmup_count: int, warmup_ns: int) -> Worked:
    """A step is the n-th execution of a node within a run. Its time is the host's."""
    threads: dict[int, list[OrtEvent]] = defaultdict(list)
    for run in profile.runs:
        threads[run.thread].append(run)
    steady = [run for runs in threads.values() for run in runs[warmup_count:] if run.start - runs[0].start >= warmup_ns]
    counted = set(steady or profile.runs)
    times: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for run, nodes in _nodes_by_run(profile, threads).items():
        repeats: Counter[str] = Counter()
        for node in nodes if run in counted else ():
            times[node.name, node.op_type, repeats[node.name]].append(node.end - node.start)
            repeats[node.name] += 1
    steps = [
        Draft(
            "layer",
            name,
            layer=name,
            step=at,
            ort_op=op_type or None,
            seen=len(each),
            host_ns=round(sum(each) / len(counted)),
        )
        for at, ((name, op_type, _), each) in enumerate(times.items())
    ]
    engine = Engine(0, "layers", profile.pid, threads=len(threads), inferences=len(profile.runs), steady=len(steady))
    engine.host_ns = Stats.of([run.end - run.start for run in counted])
    engine.period_ns = Stats.of(
        [b.start - a.start for runs in threads.values() for a, b in pairwise(runs) if a in counted]
    )
    lengths = sorted(run.end - run.start for run in counted)
    middle, spread = lengths[len(lengths) // 2], lengths[len(lengths) * 3 // 4] - lengths[len(lengths) // 4]
    return Worked(engine, steps, shapes=[Shape("", len(lengths), middle, spread, middle)])


def _nodes_by_run(profile: OrtProfile, threads: dict[int, list[OrtEvent]]) -> dict[OrtEvent, list[OrtEvent]]:
    """A parallel executor runs nodes on threads of its own; they go with the latest run of any thread."""
    found: dict[OrtEvent, list[OrtEvent]] = {run: [] for run in profile.runs}
    latest: dict[int | None, OrtEvent] = {}
    for event in sorted(profile.runs + profile.nodes, key=lambda event: event.start):
        if event in found:
            latest[event.thread] = latest[None] = event
        elif (run := latest.get(event.thread if event.thread in threads else None)) and event.start <= run.end:
            found[run].append(event)
    return found


def of_ncu(kernels: list[NcuKernel]) -> Worked:
    """If the kernels repeat whole, each repeat is an inference, and a step's duration is its mean over them."""
    period = (
        _period([(kernel.layer, kernel.myelin_op, kernel.name) for kernel in kernels])
        if kernels[0].layer
        else len(kernels)
    )
    steps: list[Draft] = []
    for at, kernel in enumerate(kernels[:period]):
        repeats = kernels[at::period]
        times = Stats.of([each.duration_ns for each in repeats if each.duration_ns is not None])
        step = Draft("kernel", kernel.name, layer=kernel.layer, myelin_op=kernel.myelin_op, step=at, seen=len(repeats))
        step.own_ns, step.ncu = times.mean if times else None, ncu_join.metrics(repeats[-1])
        step.continues = (
            bool(at and step.layer)
            and (steps[-1].layer, steps[-1].myelin_op) == (step.layer, step.myelin_op)
            and steps[-1].name != step.name
        )
        steps.append(step)
    return Worked(Engine(0, "ncu", kernels=period if period < len(kernels) else None), steps)


def _period(sequence: list[tuple[str | None, str | None, str]]) -> int:
    """By the longest prefix that is also a suffix."""
    border = [0] * len(sequence)
    for at in range(1, len(sequence)):
        length = border[at - 1]
        while length and sequence[at] != sequence[length]:
            length = border[length - 1]
        border[at] = length + (sequence[at] == sequence[length])
    return len(sequence) - border[-1]
