"""Pads that take a real share. A Conv can absorb only padding with zeros."""

from collections.abc import Iterator
from typing import NamedTuple

from traceq.answers.findings.context import Context
from traceq.answers.findings.rows import cost_of, distinct, grouped
from traceq.answers.findings.wording import counted
from traceq.common.units import duration
from traceq.results import Finding

CODE = "pad"
MIN_SHARE = 0.04
RAISED_WHEN = f"Pads take {MIN_SHARE:.0%}"
PADS_SHOWN = 3


class Pad(NamedTuple):
    engine: int | None
    step: int | None
    launches: int
    cost_ns: int
    nodes: list[str]
    what: list[str]
    mode: str | None
    before_conv: bool | None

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
            cost_ns=cost_ns,
            summary=counted(launches, "launch only pads", "launches only pad") + context.costing(engine, cost_ns),
            evidence=[_evidence(context, pad) for pad in dearest],
            advice=_advice(pads),
            saving_ns=cost_of(pad for pad in pads if pad.before_conv),
        )


def _evidence(context: Context, pad: Pad) -> str:
    line = f"{context.write_nodes(pad.engine, pad.what)}: {duration(pad.cost_ns)}"
    return line if pad.mode is None else f"{line}, mode {pad.mode}"


def _advice(pads: list[Pad]) -> str:
    in_model = [pad for pad in pads if pad.before_conv is not None]
    if not in_model:
        return (
            "A Conv can absorb padding with zeros in its pads attribute, but not reflect or edge padding. "
            "A trace with --onnx shows which these are."
        )
    before_conv = [pad for pad in in_model if pad.before_conv]
    if not before_conv:
        return "No Conv follows that could absorb them. Pad once, where the input is prepared."
    sentences = []
    if absorbable := [pad for pad in before_conv if pad.pads_with_constant]:
        sentences.append(
            f"The next Conv or pool could absorb {len(absorbable)} of them, if the value is 0: "
            f"move the padding into its pads attribute (saves about {duration(cost_of(absorbable))})."
        )
    if stuck := [pad for pad in before_conv if not pad.pads_with_constant]:
        which = "these" if len(stuck) == len(in_model) else f"{len(stuck)} of them"
        sentences.append(
            f"A Conv pads only with zeros, so it cannot absorb {which}. "
            f"If the model can be trained with zero padding, that saves about {duration(cost_of(stuck))}."
        )
    return " ".join(sentences)
