"""What TensorRT 10's names tell the matcher beyond their codes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from traceq.attribution.matcher import Claim
from traceq.records.steps import ClassifiedStep, LayerLabel
from traceq.runtimes import layer_names, op_codes

SIGNAL_OR_WAIT = re.compile(r"__mye\d{1,9}")


def marked(steps: Sequence[ClassifiedStep], claims: list[Claim]) -> list[Claim]:
    syncs = {position for position, step in enumerate(steps) if SIGNAL_OR_WAIT.fullmatch(_name(step.label))}
    found = []
    for position, (step, claim) in enumerate(zip(steps, claims, strict=True)):
        if claim.codes and _is_modern(step.label):
            claim = replace(claim, strict=True, forked=position - 1 in syncs or position + 1 in syncs)
        found.append(claim)
    return found


def _name(label: LayerLabel) -> str:
    return layer_names.bare(label.myelin_op or label.layer or "")


def _is_modern(label: LayerLabel) -> bool:
    in_region = layer_names.region_of(label.myelin_op or label.layer or "") is not None
    return in_region or op_codes.of_generated(_name(label)) is not None
