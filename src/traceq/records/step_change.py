"""A diff's change together with the steps that it is of, so that the report can mark them."""

from dataclasses import dataclass, field

from traceq.results import Change

StepKey = tuple[int, str]  # a step's number and name; a profile beside a trace numbers its layers apart


@dataclass(frozen=True, kw_only=True)
class StepChange(Change):
    base_steps: tuple[StepKey, ...] = field(metadata={"hidden": True}, repr=False, compare=False)
    new_steps: tuple[StepKey, ...] = field(metadata={"hidden": True}, repr=False, compare=False)
