"""Finds the nodes that spell one launch's codes, among those that data flow allows next. A small beam search."""

from dataclasses import dataclass
from typing import NamedTuple

from traceq.runtimes import op_codes

BEAM = 6
CHOICES = 6  # nodes tried for one code
MIN_EXPLAINED = 0.6  # of the codes' weight; below it the launch stays unknown
SOFT_WEIGHT, USUAL_WEIGHT, TELLING_WEIGHT = 0.6, 2.0, 3.0  # what explaining a code earns
NAMED_BONUS = 1.0  # for a node that the step's name gives
JOINED_BONUS = 0.5  # for a node next to one that is taken
TIE_BREAK = 0.1  # between going on with a node's spelling and beginning another node
RANK_COST = 0.002  # for each more urgent node
GAP_COST = 0.3  # for each code missing from a spelling
SKIP_SLACK = 1  # skipping nodes may cost twice what a code earns, and this much more

Progress = tuple[int, tuple[str, ...]]  # a node, and what is left of its spelling


@dataclass
class Window:
    """The candidates, most urgent first. Sets of them are bit masks."""

    nodes: list[int]
    ops: list[str]
    needs: list[int]  # each one's ancestors that have not run
    touches: list[int]  # each one's neighbours, seen through views
    named: int
    skip_costs: list[tuple[float, int]]  # what it costs to suppose that a node ran unseen, and the nodes of that cost


class State(NamedTuple):
    score: float
    explained: float
    taken: int
    passed: int  # taken, or skipped on the way
    open: tuple[Progress, ...]


def weight(code: str) -> float:
    if code in op_codes.SOFT:
        return SOFT_WEIGHT
    return TELLING_WEIGHT if code in op_codes.TELLING else USUAL_WEIGHT


def search(window: Window, codes: tuple[str, ...], carried: tuple[Progress, ...]) -> State | None:
    """`carried` are nodes that an earlier launch began; their bits come first in the window."""
    starts: dict[str, list[Progress]] = {}
    for slot, op in enumerate(window.ops[len(carried) :], len(carried)):
        for spelled in op_codes.of_op(op):
            starts.setdefault(spelled[0], []).append((slot, spelled[1:]))
    beam = [State(0, 0, 0, (1 << len(carried)) - 1, tuple((slot, rest) for slot, (_, rest) in enumerate(carried)))]
    for code in codes:
        states = {(state.taken, state.open): state for state in beam}  # the code may stand for no node
        for state in beam:
            for new in (*_continued(state, code, window), *_started(state, code, starts.get(code, []), window)):
                key = new.taken, new.open
                if key not in states or states[key].score < new.score:
                    states[key] = new
        beam = sorted(states.values(), key=lambda state: -state.score)[:BEAM]
    hard = [weight(code) for code in codes if code not in op_codes.SOFT]
    return beam[0] if beam[0].explained >= MIN_EXPLAINED * sum(hard) else None


def _continued(state: State, code: str, window: Window) -> list[State]:
    found = []
    for index, (slot, rest) in enumerate(state.open):
        if code in rest:
            gap = rest.index(code)
            # Within a long idiom the next code is surely the idiom's. After Div or Fc, it is likelier a node of its
            # own.
            long = len(op_codes.of_op(window.ops[slot])[-1]) > 2
            gain = weight(code) + (JOINED_BONUS + TIE_BREAK if long else -TIE_BREAK) - GAP_COST * gap
            remaining = ((slot, rest[gap + 1 :]),) if rest[gap + 1 :] else ()
            still_open = state.open[:index] + remaining + state.open[index + 1 :]
            found.append(
                State(
                    state.score + gain,
                    state.explained + weight(code),
                    state.taken | 1 << slot,
                    state.passed,
                    still_open,
                )
            )
    return found


def _started(state: State, code: str, candidates: list[Progress], window: Window) -> list[State]:
    found: list[State] = []
    for slot, rest in candidates:
        bit = 1 << slot
        if state.passed & bit:
            continue
        skipped = window.needs[slot] & ~state.passed
        cost = sum(price * (skipped & nodes).bit_count() for price, nodes in window.skip_costs) if skipped else 0
        if cost > 2 * weight(code) + SKIP_SLACK:
            continue
        gain = weight(code) - cost - RANK_COST * slot
        gain += NAMED_BONUS if window.named & bit else 0
        gain += JOINED_BONUS if window.touches[slot] & (state.taken | window.named) else 0
        # What follows a node can only begin once that node is finished.
        still_open = tuple(begun for begun in state.open if not window.needs[slot] >> begun[0] & 1)
        explained = state.explained + (0 if code in op_codes.SOFT else weight(code))
        opened = ((slot, rest),) if rest else ()
        found.append(
            State(state.score + gain, explained, state.taken | bit, state.passed | skipped | bit, still_open + opened)
        )
        if len(found) >= CHOICES:
            break
    return found
