"""A traced engine's figures inference by inference. Only diff and check need them, so each is worked out on demand."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from traceq.records.events import Array, Kind

TIME_BITS = 40  # a launch lasts less than 18 minutes


@dataclass(frozen=True)
class VariantCost:
    """A variant, as much of it as is needed to compare it with its like in another run."""

    grids: str  # a digest of its launches' grids
    inferences: int
    cost_ns: int  # the median of busy plus transfer time
    spread_ns: int  # the width of the middle half of those
    span_ns: int
    own_ns: tuple[int, ...] = ()  # the mean of each of the engine's steps; empty if it is the only variant
    name: str = ""  # what people and budgets call it; empty in a baseline of format 1
    busy_ns: tuple[int, ...] = ()  # of each inference, sorted; a baseline keeps evenly spaced ones, or none in format 1
    marks: tuple[str, ...] = ()  # what tells it from the engine's other variants, and may survive a rebuild


@dataclass(frozen=True)
class StepKernel:
    """A step together with one kernel that it ran: another input shape may run another."""

    id: int
    step: int
    name: str


@dataclass(frozen=True, eq=False)
class TraceTables:
    """The timeline's tables, which all the engines of a trace share. The inferences have their warm-up marked."""

    events: Mapping[str, Any]
    inferences: Mapping[str, Any]
    step_kernels: Mapping[str, Any]
    strings: list[str]

    @cached_property
    def inference_rows(self) -> dict[int, Array]:
        return _rows_by(self.inferences["engine"], np.arange(len(self.inferences["engine"])))

    @cached_property
    def step_kernel_rows(self) -> dict[int, Array]:
        rows = np.flatnonzero(self.step_kernels["kind"] <= Kind.MEMSET)
        return _rows_by(self.step_kernels["engine"][rows], rows)

    @cached_property
    def launch_rows(self) -> dict[int, Array]:
        """Of the inferences that give the steps."""
        inference = self.events["inference"]
        gives_steps = np.append(self.inferences["gives_steps"], 0).astype(bool)  # [-1] is outside
        rows = np.flatnonzero(gives_steps[inference] & (self.events["kind"] <= Kind.MEMSET))
        return _rows_by(self.inferences["engine"][inference[rows]], rows)


@dataclass(frozen=True, eq=False)
class Samples:
    tables: TraceTables
    engine: int
    step_numbers: tuple[int, ...]

    def inferences(self, mark: str) -> Array:
        rows = self.tables.inference_rows[self.engine]
        return rows[self.tables.inferences[mark][rows] != 0]

    @property
    def _launches(self) -> Array:
        return self.tables.launch_rows.get(self.engine, np.zeros(0, int))

    @cached_property
    def _steps(self) -> Array:
        """The step of each of those launches."""
        return self.tables.step_kernels["step"][self.tables.events["step_kernel"][self._launches]]

    @property
    def launches(self) -> Array:
        return self.tables.inferences["launches"][self.inferences("gives_steps")]

    @property
    def busy_ns(self) -> Array:
        return self.tables.inferences["busy_ns"][self.inferences("gives_steps")]

    @property
    def transfers(self) -> Array:
        return self.tables.inferences["transfers"][self.inferences("in_statistics")]

    @cached_property
    def step_kernels(self) -> list[StepKernel]:
        table = self.tables.step_kernels
        return [
            StepKernel(int(row), int(table["step"][row]), self.tables.strings[table["name"][row]])
            for row in self.tables.step_kernel_rows.get(self.engine, ())
        ]

    def selected(self, step_kernels: Collection[int]) -> tuple[Array, Array]:
        """The launches of these step kernels and their own time, for each inference that gives the steps."""
        events, inferences = self.tables.events, self.inferences("gives_steps")
        rows = self._launches[np.isin(events["step_kernel"][self._launches], list(step_kernels))]
        place = np.searchsorted(inferences, events["inference"][rows])
        own_ns = np.bincount(place, events["own_ns"][rows], len(inferences)).astype(np.int64)
        return np.bincount(place, minlength=len(inferences)), own_ns

    @cached_property
    def step_medians(self) -> dict[int, int]:
        """By the step's number, over the inferences that ran it."""
        packed = np.sort(self._steps.astype(np.int64) << TIME_BITS | self.tables.events["own_ns"][self._launches])
        counts = np.bincount(self._steps)
        steps = np.flatnonzero(counts)
        middle = packed[(np.cumsum(counts) - counts + (counts - 1) // 2)[steps]] & ((1 << TIME_BITS) - 1)
        return dict(zip(steps.tolist(), middle.tolist(), strict=True))

    @cached_property
    def variant_inferences(self) -> list[Array]:
        """Each variant's rows of the inferences' table, in the order of `variants`."""
        table = self.tables.inferences
        rows = self.inferences("in_statistics")
        rows = rows[table["busy_ns"][rows] >= 0]
        return sorted(_rows_by(table["variant"][rows], rows).values(), key=lambda rows: (-len(rows), rows[0]))

    @cached_property
    def variants(self) -> tuple[VariantCost, ...]:
        """The commonest first."""
        table, events, members = self.tables.inferences, self.tables.events, self.variant_inferences
        found: list[VariantCost] = []
        for rows in members:
            chosen = np.isin(events["inference"][self._launches], rows)
            launches, steps = self._launches[chosen], self._steps[chosen]
            totals = np.bincount(steps, events["own_ns"][launches], max(self.step_numbers) + 1)
            own_ns = np.rint(totals[list(self.step_numbers)] / len(rows)).astype(np.int64)
            example = (events["inference"][launches] == rows[0]) & (events["kind"][launches] == Kind.KERNEL)
            grids = events["size"][launches[example]][np.argsort(steps[example])]
            costs = np.sort(table["busy_ns"][rows] + table["transfer_ns"][rows])
            quartiles = costs[[-(-len(costs) // 4) - 1, -(-3 * len(costs) // 4) - 1]]
            found.append(
                VariantCost(
                    hashlib.md5(" ".join(map(str, grids)).encode()).hexdigest()[:12],
                    len(rows),
                    int(np.median(costs) + 0.5),
                    int(quartiles[1] - quartiles[0]),
                    int(np.median(table["span_ns"][rows]) + 0.5),
                    tuple(own_ns.tolist()) if len(members) > 1 else (),
                    name=str(len(found) + 1),
                    busy_ns=tuple(np.sort(table["busy_ns"][rows]).tolist()),
                )
            )
        return tuple(found)


def _rows_by(keys: Array, rows: Array) -> dict[int, Array]:
    """The rows that have each key, in their own order."""
    if not len(keys):
        return {}
    if (keys == keys[0]).all():
        return {int(keys[0]): rows}
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(rows[order], starts[1:]), strict=True))
