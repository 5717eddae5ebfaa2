"""Pads that take a real share. A Conv can absorb padding with zeros. A MaxPool cannot: it ignores its own padding."""

from collections.abc import Iterator
from typing import NamedTuple

from traceq.answers.findings.context import Context
from traceq.answers.findings.rows import cost_of, distinct, steps_of
from traceq.common.grouping import grouped
from traceq.common.units import counted, duration
from traceq.results import Finding

CODE = "pad"
MIN_SHARE = 0.04
RAISED_WHEN = f"Pads take {MIN_SHARE:.0%}"
PADS_SHOWN = 3
ONLY_IF = "if they add zeros to the spatial axes alone"


class Pad(NamedTuple):
    engine: int | None
    step: int | None
    launches: int
    cost_ns: int
    nodes: list[str]
    what: list[str]
    mode: str | None
    readers: list[str] | None

    @property
    def before_conv(self) -> bool:
        return self.readers == ["Conv"]

    @property
    def before_average(self) -> bool:
        return set(self.readers or ()) - {"Conv"} == {"AveragePool"} and self.pads_with_constant

    @property
    def pads_with_constant(self) -> bool:
        return self.mode in (None, "constant")


def find(context: Context) -> Iterator[Finding]:
    for engine, pads in grouped(context.rows(Pad, "pad"), lambda pad: pad.engine).items():
        cost_ns = cost_of(pads)
        if not context.takes(engine, cost_ns, MIN_SHARE):
            continue
        launches = sum(pad.launches for pad in pads)
        dearest = sorted(pads, key=lambda pad: -pad.cost_ns)[:PADS_SHOWN]
        yield Finding(
            code=CODE,
            engine=engine,
            nodes=distinct(pad.nodes for pad in pads),
            launches=launches,
            steps=steps_of(pads),
            cost_ns=cost_ns,
            summary=counted(launches, "launch only pads", "launches only pad") + context.costing(engine, cost_ns),
            evidence=[_evidence(context, pad) for pad in dearest],
            advice=_advice(pads),
            saving_ns=cost_of(pad for pad in pads if pad.before_conv or pad.before_average),
        )


def _evidence(context: Context, pad: Pad) -> str:
    line = f"{context.write_nodes(pad.engine, pad.what)}: {duration(pad.cost_ns)}"
    return line if pad.mode is None else f"{line}, mode {pad.mode}"


def _advice(pads: list[Pad]) -> str:
    in_model = [pad for pad in pads if pad.readers is not None]
    if not in_model:
        return (
            "A Conv can absorb padding with zeros in its pads attribute, but not reflect or edge padding. "
            "A trace with --onnx shows which these are."
        )
    before_conv = [pad for pad in in_model if pad.before_conv]
    sentences = []
    if absorbable := [pad for pad in before_conv if pad.pads_with_constant]:
        sentences.append(
            f"The next Conv could absorb {len(absorbable)} of them, {ONLY_IF}: "
            f"add the padding to its pads attribute (saves about {duration(cost_of(absorbable))})."
        )
    if averaged := [pad for pad in in_model if pad.before_average]:
        sentences.append(
            f"An AveragePool with no padding of its own and no ceil_mode could absorb {len(averaged)} of them, "
            f"{ONLY_IF}: set its pads and count_include_pad=1 (saves about {duration(cost_of(averaged))})."
        )
    if stuck := [pad for pad in before_conv if not pad.pads_with_constant]:
        which = "these" if len(stuck) == len(in_model) else f"{len(stuck)} of them"
        sentences.append(
            f"A Conv pads only with zeros, so it cannot absorb {which}. "
            f"If the model can be trained with zero padding, that saves about {duration(cost_of(stuck))}."
        )
    if any("MaxPool" in (pad.readers or ()) for pad in in_model):
        sentences.append(
            "A MaxPool cannot absorb a Pad: it ignores its own padding, so results change where values are negative."
        )
    return " ".join(sentences) or "What reads them is not Convs alone, so they cannot be absorbed."
