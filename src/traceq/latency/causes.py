"""Why each slow request was slow, and where to look."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from traceq.common.kernel_names import short
from traceq.common.units import size
from traceq.latency.parts import PAGEABLE, is_launch
from traceq.latency.requests import Requests
from traceq.latency.stretches import disjoint, largest_by, overlaps
from traceq.records.events import Array
from traceq.results import PARTS, SlowCause, SlowRequest
from traceq.timeline.arrays import distinct, mix, pick, quantile_by, total_by

CAUSES: tuple[SlowCause, ...] = (*PARTS, "variant", "pageable-transfer")
# The parts that more work, or a crowded GPU, lengthen: the host waits for the GPU, or sets up another shape.
WITH_THE_GPU = [PARTS.index(part) for part in ("gpu", "transfer", "contention", "sync", "launch")]
CROWDED_SHARE = 0.25  # of the excess: how much longer others' kernels ran during the request than during most
LARGER_VARIANT = 1.15  # its launches' time over the usual
LARGER_SHARE = 0.1  # of the excess


def of_slow(requests: Requests, steps: Mapping[tuple[int, int], str]) -> list[SlowRequest]:
    """The longest first. `steps` says what each step of each engine is."""
    if not requests.slow.any():
        return []
    slow = np.flatnonzero(requests.slow)
    slow = slow[np.argsort(-requests.program_ns[slow], kind="stable")]
    evidence = _Evidence(requests, steps)
    cause, cause_ns = evidence.causes()
    if not requests.is_divided:
        cause[:] = -1
    return [
        SlowRequest(
            name=requests.name_of(request),
            latency_ns=int(requests.latency_ns[request]),
            excess_ns=int(evidence.excess_ns[request]),
            cause=CAUSES[cause[request]] if cause[request] >= 0 else None,
            where=evidence.where(request, CAUSES[cause[request]]) if cause[request] >= 0 else None,
            cause_ns=int(cause_ns[request]) if cause[request] >= 0 else None,
            request=request,
        )
        for request in slow.tolist()
    ]


class _Evidence:
    """Each array has a row for each request."""

    def __init__(self, requests: Requests, steps: Mapping[tuple[int, int], str]) -> None:
        self._requests, self._steps, self._count = requests, steps, requests.count
        self._events, self._of_event = requests.trace.events, requests.members.of_event
        self.excess_ns = self._growth(requests.program_ns)

    def _growth(self, values: Array) -> Array:
        return values - self._requests.quantile(values)

    def causes(self) -> tuple[Array, Array]:
        """Places in CAUSES, and the time that each accounts for."""
        requests, parts = self._requests, self._requests.parts
        growth = np.stack([self._growth(column) for column in requests.part_ns.T], axis=1)
        growth[:, PARTS.index("profiler")] = -1
        cause, cause_ns = growth.argmax(axis=1), growth.max(axis=1)
        follows_gpu, gpu_side_ns = np.isin(cause, WITH_THE_GPU), growth[:, WITH_THE_GPU].sum(axis=1)

        is_pageable = (parts["part"] == PARTS.index("transfer")) & (parts["name"] == requests.names.index(PAGEABLE))
        pageable_ns = self._growth(total_by(parts["request"], self._count, parts["ns"] * is_pageable))
        crowded = follows_gpu & (self._growth(self._beside[0]) >= CROWDED_SHARE * self.excess_ns)
        gpu_grew = growth[:, PARTS.index("gpu")] + growth[:, PARTS.index("contention")]
        crowded &= gpu_grew >= LARGER_SHARE * self.excess_ns
        refinements: list[tuple[SlowCause, Array, Array]] = [
            ("contention", crowded, gpu_side_ns),
            ("variant", follows_gpu & self._is_larger(), gpu_side_ns),
            ("pageable-transfer", follows_gpu & (2 * pageable_ns >= cause_ns), pageable_ns),
        ]
        for name, applies, ns in refinements:
            cause, cause_ns = np.where(applies, CAUSES.index(name), cause), np.where(applies, ns, cause_ns)
        return cause, cause_ns

    def _is_larger(self) -> Array:
        """It ran other kernels or grids than the median request, and those take longer even at their quickest."""
        requests, table = self._requests, self._requests.trace.inferences
        rows = np.flatnonzero(requests.members.of_inference >= 0)
        request = requests.members.of_inference[rows]
        signatures, variant = np.unique(
            total_by(request, self._count, mix(table["variant"][rows])), return_inverse=True
        )
        busy_ns = total_by(
            request, self._count, np.where(table["busy_ns"] < 0, table["span_ns"], table["busy_ns"])[rows]
        )
        own_ns = quantile_by(variant, len(signatures), busy_ns, 0.25)[variant]
        usual_ns = requests.quantile(own_ns)
        return (own_ns >= LARGER_VARIANT * usual_ns) & (own_ns - usual_ns >= LARGER_SHARE * self.excess_ns)

    @cached_property
    def _beside(self) -> tuple[Array, Array]:
        """How long others' launches ran on its GPU during it, and the event among them that ran longest."""
        events, windows = self._events, self._requests.windows
        total_ns, longest = np.zeros(self._count, np.int64), np.full(self._count, -1)
        launches = is_launch(events["kind"])
        for device in distinct(events["device"][launches]).tolist():
            rows = np.flatnonzero(launches & (events["device"] == device))
            here = distinct(self._of_event[rows])
            here = here[here >= 0]
            running = disjoint({"start": events["start"][rows], "end": events["end"][rows], "name": rows})
            place, pieces = overlaps(windows["start"][here], windows["end"][here], running)
            others = np.flatnonzero(self._of_event[pieces["name"]] != here[place])
            request, ns = here[place[others]], (pieces["end"] - pieces["start"])[others]
            total_ns += total_by(request, self._count, ns)
            longest = np.maximum(longest, pick(pieces["name"][others], largest_by(request, self._count, ns), -1))
        return total_ns, longest

    @cached_property
    def _grown_name(self) -> Array:
        """For each request and part, the name that grew most."""
        requests, parts = self._requests, self._requests.parts
        kind = requests.kind[parts["request"]]
        keys, key = np.unique(mix(kind, parts["part"], parts["name"]), return_inverse=True)
        typical_ns = np.bincount(key, parts["ns"] * requests.typical[parts["request"]], len(keys))[key]
        grown_ns = parts["ns"] - typical_ns / np.bincount(requests.kind, requests.typical).clip(min=1)[kind]
        width = len(PARTS) + 1
        rows = largest_by(parts["request"] * width + parts["part"], self._count * width, grown_ns)
        return pick(parts["name"], rows).reshape(self._count, width)

    def _largest_event(self, chosen: Array, values: Array) -> Array:
        rows = np.flatnonzero(chosen & (pick(self._requests.slow, self._of_event) != 0))
        return pick(rows, largest_by(self._of_event[rows], self._count, values[rows]), -1)

    @cached_property
    def _grown_launch(self) -> Array:
        events, launches = self._events, is_launch(self._events["kind"])
        ns = events["end"] - events["start"]
        key = np.where(events["step_kernel"] >= 0, 2 * events["step_kernel"] + 1, 2 * events["name"])
        is_usual = launches & (pick(self._requests.typical, self._of_event) != 0)
        usual_ns = np.bincount(key, ns * is_usual) / np.bincount(key, is_usual).clip(min=1)
        return self._largest_event(launches, ns - usual_ns[key])

    @cached_property
    def _longest_transfer(self) -> Array:
        return self._largest_event(~is_launch(self._events["kind"]), self._events["end"] - self._events["start"])

    @cached_property
    def _uploaded(self) -> Array:
        rows = np.flatnonzero(~is_launch(self._events["kind"]) & (self._of_event >= 0))
        return total_by(self._of_event[rows], self._count, self._events["size"][rows])

    @cached_property
    def _inference_counts(self) -> tuple[Array, Array]:
        """Its own, and the median request's."""
        request = self._requests.members.of_inference
        counts = np.bincount(request[request >= 0], minlength=self._count)
        return counts, self._requests.quantile(counts)

    def where(self, request: int, cause: SlowCause) -> str | None:
        events, names = self._events, self._requests.names
        if cause in ("transfer", "pageable-transfer") and (row := self._longest_transfer[request]) >= 0:
            return f"a {'pageable ' if events['pageable'][row] else ''}copy of {size(int(events['size'][row]))}"
        if cause == "variant":
            counts, usual = self._inference_counts
            if counts[request] > usual[request]:
                return f"more inferences: {counts[request]} against the usual {int(usual[request])}"
            shapes = self._requests.trace.input_shapes
            if shape := shapes.get(int(pick(events["inference"], self._grown_launch[request : request + 1], -1)[0])):
                return f"a larger input: {shape}"
            return f"a larger input: {size(int(self._uploaded[request]))} moved" if self._uploaded[request] else None
        if cause == "gpu" and (row := self._grown_launch[request]) >= 0:
            table, at = self._requests.trace.step_kernels, events["step_kernel"][row]
            step = self._steps.get((int(table["engine"][at]), int(table["step"][at]))) if at >= 0 else None
            return step or short(names[events["name"][row]])
        if cause == "contention" and (row := self._beside[1][request]) >= 0:
            return short(names[events["name"][row]])
        if cause == "pageable-transfer":
            return None
        return names[self._grown_name[request, PARTS.index(cause)]] or None
