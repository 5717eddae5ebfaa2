"""The matcher. It replays an engine's steps over the graph, and data flows forward: a step can only carry out nodes
whose producers have run, and a node that a later step names, or needs, must be left to it or be done by then.
"""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from traceq.attribution.beam_search import Progress, Window, search
from traceq.graph.dataflow import Graph
from traceq.graph.operators import EPILOGUES, HEAVY, MATMULS, MOVERS, NORMS, QUANTISERS, VIEWS
from traceq.runtimes import op_codes

FRONT = 16  # the most urgent ready nodes that a search starts from
WINDOW = 32  # further nodes
WINDOW_PER_CODE = 3
MAX_DUE = 24  # of the nodes that a step's named ones need, the latest that it may still carry out itself
MAX_BETWEEN = 200  # nodes between two members of a step
MAX_CARRIED = 4  # nodes that one launch leaves for the next to finish
MAX_EPILOGUE = 3  # nodes between an epilogue and its GEMM
# What it costs to suppose that a node ran without a code to show for it.
SKIP_VIEW, SKIP_MOVE, SKIP_EPILOGUE, SKIP_POINTWISE, SKIP_HEAVY = 0.02, 0.15, 0.4, 1.2, 5


@dataclass(frozen=True)
class Claim:
    """The evidence about one step."""

    named: tuple[int, ...] = ()
    counted: tuple[int, ...] = ()  # those of them that are known only by counting layers
    codes: tuple[str, ...] = ()
    partial: bool = False  # its name may leave out nodes that it carries out
    merges: bool = False  # a GEMM that may be several sibling MatMuls
    works: bool = True  # it computes, rather than moves data
    ends: tuple[int, ...] | None = None  # of a ForeignNode with nothing inside to go by: the members in its name


@dataclass(frozen=True)
class Found:
    """What the matcher makes of a claim."""

    nodes: list[int]  # beyond the named ones
    region: list[int]


def match(graph: Graph, claims: list[Claim]) -> list[Found]:
    walk = _Walk(graph, claims)
    found = [walk.step(position, claim) for position, claim in enumerate(claims)]
    epilogues = walk.epilogues(found)
    return [Found(step.nodes + epilogues.get(position, []), step.region) for position, step in enumerate(found)]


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

    def _pending_before(self, nodes: Sequence[int]) -> set[int]:
        return self.graph.reach(nodes, self.graph.before, lambda node: not self.done[node])

    def step(self, position: int, claim: Claim) -> Found:
        if claim.ends is not None:
            return Found([], self._region(claim.ends))
        due = self._pending_before(claim.named)
        self._retire(set(sorted(due)[:-MAX_DUE]))
        found = self._spell(position, claim, due) if claim.codes else []
        if claim.merges:
            found += [other for node in found for other in self._siblings(node)]
        members = [*claim.named, *found]
        self.owner.update(dict.fromkeys(found, position))
        if claim.partial and len(members) > 1:
            between = self._between(members, may_be_heavy=any(self.graph.ops[node] in HEAVY for node in members))
            found += between
            self.owner.update(dict.fromkeys(between, position))
        self._retire({*members, *self._pending_before(members)})
        return Found(found, [])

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
        self.carried = tuple(begun for begun in unfinished if graph.ops[begun[0]] in NORMS | {"Softmax"})[-MAX_CARRIED:]
        slots = [slot for slot in range(len(window.nodes)) if best.taken >> slot & 1]
        if any(code not in op_codes.SOFT for code in claim.codes):
            slots = _attached(window, slots)
        return [window.nodes[slot] for slot in slots if not window.named >> slot & 1]

    def _window(self, position: int, claim: Claim, due: set[int], carried: list[int]) -> Window:
        """The nodes that this step could carry out: the ready ones, and then breadth first those that they free.

        In MatMul → Add → Relu → MatMul_1, with the codes Fc Add, only MatMul is ready, and takes slot 0.
        It frees Add (slot 1, needs 0b1), which frees Relu (slot 2, needs 0b11), which frees MatMul_1 (slot 3).
        That is a second product where the codes have one, so the window stops there.
        """
        graph, nodes = self.graph, list(carried)
        slots = {node: slot for slot, node in enumerate(nodes)}
        needs, touches = [0] * len(nodes), [0] * len(nodes)
        costs: dict[float, int] = {}
        queue, met = deque(self._front(position)), dict[int, int]()
        heavy, heavy_codes = 0, sum(code in ("Fc", "Cor") for code in claim.codes)
        while queue and len(nodes) < WINDOW + WINDOW_PER_CODE * len(claim.codes):
            node = queue.popleft()
            slot = slots[node] = len(nodes)
            nodes.append(node)
            needs.append(0)
            touches.append(0)
            for earlier in (slots[other] for other in graph.before[node] if other in slots):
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
            return SKIP_VIEW
        if op in MOVERS:
            return SKIP_MOVE
        if op in HEAVY or op in NORMS or op == "Softmax":
            return SKIP_HEAVY
        return SKIP_EPILOGUE if self._is_epilogue(node) else SKIP_POINTWISE

    def _is_epilogue(self, node: int, depth: int = MAX_EPILOGUE) -> bool:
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

    def _region(self, ends: Sequence[int]) -> list[int]:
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

    def epilogues(self, found: list[Found]) -> dict[int, list[int]]:
        """An epilogue that no step claims went with its GEMM, unless some unexplained step could have done it."""
        graph, claims = self.graph, self.claims
        next_unexplained = [self.never] * (self.never + 1)
        for position in reversed(range(self.never)):
            unexplained = claims[position].works and not claims[position].named and not found[position].nodes
            next_unexplained[position] = position if unexplained else next_unexplained[position + 1]
        added: dict[int, list[int]] = {}
        for node in range(len(graph.nodes)):
            if node in self.owner or not self._is_epilogue(node):
                continue
            position = self.owner.get(graph.before[node][0], -1)
            uses = [self.owner.get(later, self.deadline[later]) for later in graph.after[node]]
            needed = min(uses, default=self.never)
            if position >= 0 and claims[position].partial and next_unexplained[position + 1] >= needed:
                self.owner[node] = position
                added.setdefault(position, []).append(node)
        return added


def _attached(window: Window, slots: list[int]) -> list[int]:
    """Drop the views and moves that touch none of the launch's real work: the compiler made those codes up."""
    kept = window.named | sum(1 << slot for slot in slots if window.ops[slot] not in VIEWS | MOVERS)
    for slot in (*slots, *reversed(slots)):
        if window.touches[slot] & kept:
            kept |= 1 << slot
    return [slot for slot in slots if kept >> slot & 1]
