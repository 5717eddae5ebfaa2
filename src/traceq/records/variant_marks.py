"""A variant's marks: the facts by which another run, or another build, knows it again.

Baselines and budgets keep them as text, so the keys and the digests here are a released format:

    shape=8x3x224x224   an input shape that it ran; there may be several
    range=batch 8       the program's range around it
    in=, out=, copied=  bytes uploaded before it, downloaded after it, and copied on the device within it
    work=, code=        digests of its kernels with their grids, and of its kernels alone
    rank=2/4            its place by total blocks, if the engine's variants are clearly ordered; 1/1 if it is alone
    k3fa9.2=77c0        a kernel's name and number of launches, and a digest of their grids
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from traceq.records.events import Array, unpacked_grid

ALONE = "1/1"
MAX_KERNEL_MARKS = 24
CLEARLY_LARGER = 1.1  # in total blocks


@dataclass(frozen=True, eq=False)
class Examples:
    """The kernel launches of one inference of each variant, in order of variant and step."""

    count: int  # of variants
    variant: Array
    step: Array
    name: Array  # as `name_digests` gives it
    grid: Array

    @cached_property
    def bounds(self) -> list[int]:
        return np.searchsorted(self.variant, np.arange(self.count + 1)).tolist()

    def grid_digests(self) -> list[str]:
        distinct, which = np.unique(self.grid, return_inverse=True)
        texts = np.array(list(map(str, distinct.tolist())), object)[which].tolist()
        return [
            hashlib.md5(" ".join(texts[start:end]).encode()).hexdigest()[:12] for start, end in pairwise(self.bounds)
        ]

    @cached_property
    def work_digests(self) -> list[str]:
        return self._digests(_scrambled(self.name, self.grid))

    def _digests(self, values: Array) -> list[str]:
        """Of each variant's values, in whatever order: the order of steps follows the commonest variant."""
        totals = np.zeros(self.count, np.uint64)
        np.add.at(totals, self.variant, values)
        return [f"{total >> 32:08x}" for total in totals.tolist()]

    def marks(self) -> list[list[str]]:
        found = [
            [f"work={work}", f"code={code}"]
            for work, code in zip(self.work_digests, self._digests(self.name), strict=True)
        ]
        for rank, variant in enumerate(self._by_size(), 1):
            found[variant].append(f"rank={rank}/{self.count}")
        return [marks + kernels for marks, kernels in zip(found, self._kernel_marks(), strict=True)]

    def _by_size(self) -> list[int]:
        """The variants from the fewest blocks to the most, or none if two are about alike."""
        x, y, z = unpacked_grid(self.grid)
        blocks = np.bincount(self.variant, x.astype(float) * np.maximum(y, 1) * np.maximum(z, 1), self.count)
        order = np.argsort(blocks)
        return order.tolist() if (blocks[order][1:] > CLEARLY_LARGER * blocks[order][:-1]).all() else []

    def _kernel_marks(self) -> list[list[str]]:
        """Kernels whose grids vary come first, and then by digest, so that two builds keep the same ones."""
        if not len(self.name):
            return [[] for _ in range(self.count)]
        names, kernel = np.unique(self.name, return_inverse=True)
        pairs, pair, launches = np.unique(self.variant * len(names) + kernel, return_inverse=True, return_counts=True)
        variant, kernel = np.divmod(pairs, len(names))
        totals = np.zeros(len(pairs), np.uint64)
        np.add.at(totals, pair, _scrambled(self.name, self.grid))
        distinct, first, which = np.unique(totals, return_index=True, return_inverse=True)
        columns = (names[kernel[first]] >> np.uint64(48)).tolist(), launches[first].tolist(), distinct.tolist()
        texts = [f"k{name:04x}.{count}={grids >> 40:06x}" for name, count, grids in zip(*columns, strict=True)]
        constant = np.bincount(kernel[first]) == 1
        order = np.argsort(variant * 2 + constant[kernel], kind="stable")
        ordered = np.array(texts, object)[which[order]].tolist()
        bounds = np.searchsorted(variant, np.arange(self.count + 1)).tolist()
        return [ordered[start : min(end, start + MAX_KERNEL_MARKS)] for start, end in pairwise(bounds)]

    def telling_grids(self) -> list[int | None]:
        """Each variant's grid at the step that has the most different ones; of equals, the one with the largest."""
        found: list[int | None] = [None] * self.count
        if len(self.step):
            _, first = np.unique(_scrambled(_scrambled(self.step, self.step), self.grid), return_index=True)
            steps, step = np.unique(self.step[first], return_inverse=True)
            totals = np.zeros(len(steps), np.uint64)  # settles what is left without regard to the steps' order
            np.add.at(totals, step, _scrambled(self.name[first], self.grid[first]))
            largest = np.zeros(len(steps), np.int64)
            np.maximum.at(largest, step, self.grid[first])
            rows = self.step == steps[np.lexsort((totals, largest, np.bincount(step)))[-1]]
            for variant, grid in zip(self.variant[rows].tolist(), self.grid[rows].tolist(), strict=True):
                found[variant] = grid
        return found


def name_digests(ids: Array, strings: Sequence[str]) -> Array:
    """A number for each text that, unlike its id, is the same in every trace."""
    distinct, which = np.unique(ids, return_inverse=True)
    digests = b"".join(hashlib.md5(strings[index].encode(errors="replace")).digest()[:8] for index in distinct.tolist())
    return np.frombuffer(digests, "<u8")[which]


def _scrambled(seed: Array, values: Array) -> Array:
    """A hash of each pair, with SplitMix64's factors. Sums of these are digests that ignore order."""
    mixed = seed.astype(np.uint64) + values.astype(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(factor)
    return mixed ^ mixed >> np.uint64(31)
