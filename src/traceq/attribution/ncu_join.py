"""Joins Nsight Compute's metrics to a trace's steps. Its durations, taken with cold caches, replace nothing."""

from collections import defaultdict

from traceq.common.kernel_names import short
from traceq.records.engine import Draft
from traceq.records.facts import NcuKernel
from traceq.results import Ncu

SATURATED = 60  # per cent of peak


def metrics(kernel: NcuKernel) -> Ncu:
    memory, compute, bound = kernel.memory_pct, kernel.compute_pct, None
    if memory is not None and compute is not None:
        small = max(memory, compute) < SATURATED and kernel.waves is not None and kernel.waves < 1
        bound = "small" if small else "memory" if memory >= compute else "compute"
    return Ncu(kernel.duration_ns, memory, compute, kernel.waves, bound)


def join(steps: list[Draft], kernels: list[NcuKernel]) -> bool:
    """Whether ncu profiled this engine. It may have seen only part of an inference, or only some kernels."""
    launches = [step for step in steps if step.kind == "kernel"]
    if not launches:  # a layer takes the metrics of its longest kernel
        longest = {
            kernel.myelin_op or kernel.layer: kernel
            for kernel in sorted(kernels, key=lambda each: each.duration_ns or 0)
        }
        pairs = [(step, longest[step.layer]) for step in steps if step.layer in longest]
    else:
        pairs = _by_layer(launches, kernels) or _by_sequence(launches, kernels) or _by_name(launches, kernels)
    for step, kernel in pairs:
        step.ncu = metrics(kernel)
    return bool(pairs)


def _by_layer(launches: list[Draft], kernels: list[NcuKernel]) -> list[tuple[Draft, NcuKernel]]:
    steps, profiled = defaultdict(list), defaultdict(list)
    for step in launches:
        steps[step.layer, step.myelin_op, short(step.name)].append(step)
    for kernel in kernels:
        if kernel.layer:
            profiled[kernel.layer, kernel.myelin_op, short(kernel.name)].append(kernel)
    layers = {key[0] for key in steps}
    own = [key for key in profiled if key[0] in layers]
    if not own or any(key not in steps for key in own):  # the same layer with another kernel: another build
        return []
    return [pair for key in own for pair in zip(steps[key], profiled[key], strict=False)]


def _by_sequence(launches: list[Draft], kernels: list[NcuKernel]) -> list[tuple[Draft, NcuKernel]]:
    letters: dict[str, str] = {}
    own, seen = (
        "".join(letters.setdefault(short(each.name), chr(len(letters))) for each in series)
        for series in (launches, kernels)
    )
    if own and (start := seen.rfind(own)) >= 0:
        return list(zip(launches, kernels[start:], strict=False))
    twice = own + own[:-1]
    start = twice.find(seen)
    if own and len(seen) <= len(own) and start >= 0 and twice.find(seen, start + 1) in (-1, start + len(own)):
        return list(zip((launches + launches)[start:], kernels, strict=False))
    return []


def _by_name(launches: list[Draft], kernels: list[NcuKernel]) -> list[tuple[Draft, NcuKernel]]:
    """For a run with a kernel filter: each name must come a whole number of inferences' worth."""
    steps, profiled = defaultdict(list), defaultdict(list)
    for step in launches:
        steps[short(step.name)].append(step)
    for kernel in kernels:
        profiled[short(kernel.name)].append(kernel)
    if any(name not in steps or len(each) % len(steps[name]) for name, each in profiled.items()):
        return []
    return [
        pair for name, each in profiled.items() for pair in zip(steps[name], each[-len(steps[name]) :], strict=True)
    ]
