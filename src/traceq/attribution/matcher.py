"""The matcher. It replays an engine's steps over the graph, and data flows forward: a step can only carry out nodes
whose producers have run, and a node that a later step names, or needs, must be left to it or be done by then.
"""

import heapq
from collections import deque
from dataclasses import dataclass, field

from traceq.attribution.beam_search import Progress, Window, search
from traceq.graph.dataflow import Graph
from traceq.graph.operators import EPILOGUES, HEAVY, MATMULS, MOVERS, NORMS, QUANTISERS, VIEWS
from traceq.runtimes import op_codes

FRONT = 16  # the most urgent ready nodes that a search starts from
WINDOW = 32  # further nodes, and three more for each code
MAX_DUE = 24
MAX_BETWEEN = 200


@dataclass
class Claim:
    """The evidence about one step, and what the matcher makes of it."""

    named: list[int] = field(default_factory=list)
    codes: tuple[str, ...] = ()
    partial: bool = False  # its name may leave out nodes that it carries out
    merges: bool = False  # a GEMM that may be several sibling MatMuls
    works: bool = True  # it computes, rather than moves data
    ends: list[int] | None = None  # for a ForeignNode with nothing inside to go by: the members that its name gives
    found: list[int] = field(default_factory=list)
    region: list[int] = field(default_factory=list)


def match(graph: Graph, claims: list[Claim]) -> None:
    walk = _Walk(graph, claims)
    for position, claim in enumerate(claims):
        walk.step(position, claim)
    walk.finish()


class _Walk:
    def __init__(self, graph: Graph, claims: list[Claim]) -> None:
        self.graph, self.claims = graph, claims
        self.never = len(claims)
        self.owner = {node: position for position, claim in reversed(list(enumerate(claims))) for node in claim.named}
        self.deadline = [self.owner.get(node, self.never) for node in range(len(graph.nodes))]
        for node in reversed(range(len(graph.nodes))):
            for earlier in graph.before[node]:
                self.deadline[earlier] = min(self.deadline[earlier], self.deadline[node])
        self.done = [not live for live in graph.live]
        self.waiting = [len(before) for before in graph.before]
        self.ready = [self._urgency(n) for n, live in enumerate(graph.live) if live and not self.waiting[n]]
        heapq.heapify(self.ready)
        self.carried: tuple[Progress, ...] = ()
        self.regions = deque(position for position, claim in enumerate(claims) if claim.ends is not None)

    def _urgency(self, node: int) -> tuple[int, int]:
        """Myelin runs a node just before it is needed, and of two operands it prepares the later one first."""
        return self.deadline[node], -node

    def _retire(self, nodes: set[int]) -> None:
        for node in nodes:
            if not self.done[node]:
                self.done[node] = True
                for later in self.graph.after[node]:
                    self.waiting[later] -= 1
                    if not self.waiting[later]:
                        heapq.heappush(self.ready, self._urgency(later))

    def _pending_before(self, nodes: list[int]) -> set[int]:
        return self.graph.reach(nodes, self.graph.before, lambda node: not self.done[node])

    def step(self, position: int, claim: Claim) -> None:
        if claim.ends is not None:
            claim.region = self._region(claim.ends)
            return
        due = self._pending_before(claim.named)
        self._retire(set(sorted(due)[:-MAX_DUE]))
        if claim.codes:
            claim.found = self._spell(position, claim, due)
        if claim.merges:
            claim.found += [other for node in claim.found for other in self._siblings(node)]
        members = claim.named + claim.found
        self.owner.update(dict.fromkeys(claim.found, position))
        if claim.partial and len(members) > 1:
            between = self._between(members, may_be_heavy=any(self.graph.ops[node] in HEAVY for node in members))
            claim.found += between
            self.owner.update(dict.fromkeys(between, position))
        self._retire({*members, *self._pending_before(members)})

    def _spell(self, position: int, claim: Claim, due: set[int]) -> list[int]:
        graph = self.graph
        again = [(node, op_codes.of_op(graph.ops[node])[-1]) for node in claim.named if self.done[node]]
        carried = tuple(dict([*again, *self.carried]).items())
        window = self._window(position, claim, due, [node for node, _ in carried])
        best = search(window, claim.codes, carried)
        if best is None:
            return []
        # A softmax or a normalisation is often cut in two before its division, and the next launch finishes it.
        unfinished = [(window.nodes[slot], rest) for slot, rest in best.open if "Div" in rest]
        self.carried = tuple(each for each in unfinished if graph.ops[each[0]] in NORMS | {"Softmax"})[-4:]
        slots = [slot for slot in range(len(window.nodes)) if best.taken >> slot & 1]
        if any(code not in op_codes.SOFT for code in claim.codes):
            slots = _attached(window, slots)
        return [window.nodes[slot] for slot in slots if not window.named >> slot & 1]

    def _window(self, position: int, claim: Claim, due: set[int], carried: list[int]) -> Window:
        graph, nodes = self.graph, list(carried)
        slots = {node: slot for slot, node in enumerate(nodes)}
        needs, touches = [0] * len(nodes), [0] * len(nodes)
        costs: dict[float, int] = {}
        queue, met = deque(self._front(position)), dict[int, int]()
        heavy, heavy_codes = 0, sum(code in ("Fc", "Cor") for code in claim.codes)
        while queue and len(nodes) < WINDOW + 3 * len(claim.codes):
            node = queue.popleft()
            slot = slots[node] = len(nodes)
            nodes.append(node)
            needs.append(0)
            touches.append(0)
            for earlier in (slots[each] for each in graph.before[node] if each in slots):
                needs[slot] |= needs[earlier] | 1 << earlier
                seen = 1 << earlier | (touches[earlier] & needs[earlier] if graph.ops[nodes[earlier]] in VIEWS else 0)
                touches[slot] |= seen
                touches[earlier] |= 1 << slot
            free = node in due or self.owner.get(node) == position
            cost = 0 if free else self._skip_cost(node)
            costs[cost] = costs.get(cost, 0) | 1 << slot
            heavy |= (graph.ops[node] in HEAVY and not free) << slot
            if ((needs[slot] | 1 << slot) & heavy).bit_count() > heavy_codes:
                continue
            for later in graph.after[node]:
                met[later] = met.get(later, 0) + 1
                if (
                    met[later] == self.waiting[later]
                    and not self.done[later]
                    and self.owner.get(later, position) == position
                ):
                    queue.append(later)
        named = sum(1 << slots[node] for node in set(claim.named) if node in slots)
        return Window(nodes, [graph.ops[node] for node in nodes], needs, touches, named, list(costs.items()))

    def _front(self, position: int) -> list[int]:
        """The most urgent ready nodes, but for those that later steps name."""
        found: list[tuple[int, int]] = []
        while self.ready and len(found) < FRONT:
            entry = heapq.heappop(self.ready)
            if not self.done[-entry[1]]:
                found.append(entry)
        for entry in found:
            heapq.heappush(self.ready, entry)
        return [-node for _, node in found if self.owner.get(-node, position) == position]

    def _skip_cost(self, node: int) -> float:
        op = self.graph.ops[node]
        if op in VIEWS or op in QUANTISERS:
            return 0.02
        if op in MOVERS:
            return 0.15
        if op in HEAVY or op in NORMS or op == "Softmax":
            return 5
        return 0.4 if self._is_epilogue(node) else 1.2

    def _is_epilogue(self, node: int, depth: int = 3) -> bool:
        """Whether it only finishes a GEMM's or convolution's result, as a bias does."""
        graph = self.graph
        if graph.ops[node] not in EPILOGUES or len(graph.data[node]) != 1 or not graph.before[node]:
            return False
        source = graph.before[node][0]
        return len(graph.after[source]) == 1 and (
            graph.ops[source] in HEAVY or (depth > 0 and self._is_epilogue(source, depth - 1))
        )

    def _siblings(self, node: int) -> list[int]:
        """The unclaimed MatMuls that multiply the same tensor by weights of their own."""
        graph = self.graph
        if graph.ops[node] not in MATMULS or len(graph.data[node]) != 1:
            return []
        return [
            other
            for other in graph.consumers[graph.data[node][0]]
            if other != node and graph.ops[other] in MATMULS and len(graph.data[other]) == 1 and other not in self.owner
        ]

    def _between(self, members: list[int], may_be_heavy: bool) -> list[int]:
        graph, first, last = self.graph, min(members), max(members)

        def free(node: int) -> bool:
            return first < node < last and node not in self.owner and (may_be_heavy or graph.ops[node] not in HEAVY)

        downstream = graph.reach(members, graph.after, free, MAX_BETWEEN)
        return sorted(graph.reach(members, graph.before, downstream.__contains__))

    def _region(self, ends: list[int]) -> list[int]:
        """All that can run now and is needed before the next ForeignNode, and all that its named members need."""
        self.regions.popleft()
        until = self.regions[0] if self.regions else self.never
        region = {
            node for node in (*ends, *self._pending_before(ends)) if not self.done[node] and node not in self.owner
        }
        self._retire(region)
        kept = []
        while self.ready and self.ready[0][0] <= until:
            entry = heapq.heappop(self.ready)
            if -entry[1] in self.owner:
                kept.append(entry)
            elif not self.done[-entry[1]]:
                region.add(-entry[1])
                self._retire({-entry[1]})
        for entry in kept:
            heapq.heappush(self.ready, entry)
        return sorted(region)

    def finish(self) -> None:
        """An epilogue that no step claims went with its GEMM, unless some unexplained step could have done it."""
        graph, claims = self.graph, self.claims
        next_blind = [self.never] * (self.never + 1)
        for position in reversed(range(self.never)):
            claim = claims[position]
            blind = claim.works and not claim.named and not claim.found
            next_blind[position] = position if blind else next_blind[position + 1]
        for node in range(len(graph.nodes)):
            if node not in self.owner and self._is_epilogue(node):
                position = self.owner.get(graph.before[node][0], -1)
                if position >= 0 and claims[position].partial:
                    needed = min(
                        (self.owner.get(later, self.deadline[later]) for later in graph.after[node]), default=self.never
                    )
                    if next_blind[position + 1] >= needed:
                        self.owner[node] = position
                        claims[position].found.append(node)


def _attached(window: Window, slots: list[int]) -> list[int]:
    """Drop the views and moves that touch none of the launch's real work: the compiler made those codes up."""
    kept = window.named | sum(1 << slot for slot in slots if window.ops[slot] not in VIEWS | MOVERS)
    for slot in (*slots, *reversed(slots)):
        if window.touches[slot] & kept:
            kept |= 1 << slot
    return [slot for slot in slots if kept >> slot & 1]
