"""Inferences in a trace with no markers, from the repeating sequence of a thread's kernels. Gaps are never used."""

import numpy as np

from traceq.records.events import Array, Columns, Kind
from traceq.timeline.arrays import distinct, mix, run_lengths, run_starts, spread

MIN_REPEATS = 3
MIN_SHORT_REPEATS = 5
MIN_VARIETY = 8  # distinct kernels; the builder times each tactic in a loop of fewer
ANCHORS = (1.0, 0.9, 0.75, 0.5, 0.25)
MAX_MODELS = 8
ALIKE = 0.85  # of its kernels, for a stretch to be an inference that ran a few other ones


def find(events: Columns) -> list[tuple[Array, Array]]:
    """For one thread's events, in call order: the first and last row of each cycle, for each repeating sequence."""
    kind = events["kind"]
    kernels = np.flatnonzero(kind == Kind.KERNEL)
    # What lies between each kernel and the one before it. The last entry is for what follows the last kernel.
    edges = np.concatenate([[0], kernels, [len(kind)]])
    uploads, downloads = (_counts(kind == each, edges) > 0 for each in (Kind.TO_DEVICE, Kind.TO_HOST))
    names = mix(events["name"][kernels])
    found = []
    for _ in range(MAX_MODELS):
        repeat = _longest_repeat(names)
        if repeat is None:
            break
        first, last, period = repeat
        moved = (uploads | downloads)[first + 1 : last]
        period *= _multiple(moved if moved.any() else events["size"][kernels[first + 1 : last]], period)
        period = _within(names[first:last], moved, period)
        start = _phase(first, last, period, uploads, downloads)
        cycle = names[start : start + period]
        starts, lengths = _with_near_misses(names, cycle, _occurrences(names, cycle, start))
        bracketed = np.mean((uploads | downloads)[starts]) > 0.5 if len(starts) else False
        if _convincing(cycle, len(starts), len(names), bool(bracketed)):
            found.append(_with_copies(kind, kernels, starts, lengths))
            covered = spread(starts, lengths)
            names[covered] = covered  # now unlike anything else
        names[first:last] = np.arange(first, last)
    return found


def _counts(flags: Array, edges: Array) -> Array:
    return np.diff(np.concatenate([[0], np.cumsum(flags)])[edges])


def _convincing(cycle: Array, repeats: int, kernels: int, bracketed: bool) -> bool:
    variety, share = len(distinct(cycle)), repeats * len(cycle) / kernels
    if variety >= MIN_VARIETY:
        return repeats >= MIN_REPEATS and (bracketed or share >= 0.25)
    return repeats >= MIN_SHORT_REPEATS and share >= 0.8 and (variety > 1 or bracketed)


class _Hashes:
    """Hashes of any stretch of a sequence, in constant time."""

    BASE = 0x9E3779B97F4A7C15

    def __init__(self, symbols: Array) -> None:
        powers, self.inverses = (
            np.cumprod(np.full(len(symbols) + 1, base, np.uint64)) for base in (self.BASE, pow(self.BASE, -1, 1 << 64))
        )
        self.sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(symbols.view(np.uint64) * powers[:-1])])

    def of(self, start: Array, length: Array | int) -> Array:
        end: Array = start + length
        return (self.sums[end] - self.sums[start]) * self.inverses[start]


def _longest_repeat(symbols: Array) -> tuple[int, int, int] | None:
    """The longest stretch that repeats, as start, end and shortest period; found from a few places in it."""
    hashes = _Hashes(symbols)
    best: tuple[int, int, int] | None = None
    for share in ANCHORS:
        anchor = int(len(symbols) * share)
        if best and best[0] < anchor <= best[1]:
            continue
        periods = np.arange(1, anchor // 2 + 1)
        periods = periods[hashes.of(anchor - periods, periods) == hashes.of(anchor - 2 * periods, periods)]
        while len(periods):
            period = int(periods[0])
            breaks = np.flatnonzero(symbols[period:] != symbols[:-period]) + period
            at = np.searchsorted(breaks, anchor)
            first = int(breaks[at - 1]) + 1 - period if at else 0
            last = int(breaks[at]) if at < len(breaks) else len(symbols)
            if last - first >= 2 * period and (best is None or last - first > best[1] - best[0]):
                best = first, last, period
            periods = periods[2 * periods > max(anchor - first, 2 * period)]
    return best


def _multiple(extra: Array, period: int) -> int:
    """A model of identical blocks repeats within itself. Its transfers, or else its grids, show the whole."""
    blocks = len(extra) // period
    cells = mix(extra[: blocks * period], np.tile(np.arange(period), blocks))
    repeat = _longest_repeat(cells.reshape(blocks, period).sum(axis=1))
    return repeat[2] if repeat and 2 * (repeat[1] - repeat[0]) > blocks else 1


def _within(names: Array, moved: Array, period: int) -> int:
    """If every few inferences run another kernel, only all of them repeat exactly. The transfers show each."""
    moved = moved[: 2 * period]
    divisors = np.flatnonzero(period % np.arange(MIN_VARIETY, period // 2 + 1) == 0) + MIN_VARIETY
    for part in divisors.tolist() if moved.any() else ():
        if (moved[part:] == moved[:-part]).all() and np.mean(names[part:] == names[:-part]) >= ALIKE:
            return int(part)
    return period


def _phase(first: int, last: int, period: int, uploads: Array, downloads: Array) -> int:
    """Where a cycle begins: where results go out and inputs come in, and by preference in step with the end."""
    places = np.arange(first + 1, last)
    votes = np.bincount((places - first) % period, uploads[places].astype(int) + downloads[places], period)
    score = np.rint(votes / np.bincount((places - first) % period, minlength=period).clip(1)) * 4
    score[(last - first) % period] += 2
    score[0] += 1
    return first + int(score.argmax())


def _occurrences(symbols: Array, cycle: Array, anchor: int) -> Array:
    """Where the cycle lies, without overlaps, in step with the anchor where it could overlap itself."""
    period = len(cycle)
    hashes = _Hashes(symbols)
    starts = np.flatnonzero(
        hashes.of(np.arange(len(symbols) - period + 1), period) == _Hashes(cycle).of(np.zeros(1, int), period)
    )
    if (np.diff(starts) < period).any():
        starts = starts[(starts - anchor) % period == 0]
    return starts


def _with_near_misses(symbols: Array, cycle: Array, starts: Array) -> tuple[Array, Array]:
    """Starts and lengths, with the stretches next to the cycles that are inferences but for a few kernels."""
    period = len(cycle)
    if period < MIN_VARIETY or len(starts) < 2:
        return starts, np.full(len(starts), period)
    # Where whole cycles would fit, compare place by place.
    begins = np.append(starts[0] % period, starts + period)
    gaps = np.append(starts, len(symbols)) - begins
    counts = np.where((gaps % period == 0) | (begins > starts[-1]), gaps // period, 0)
    whole = np.repeat(begins, counts) + spread(np.zeros(len(counts), int), counts) * period
    whole = whole[(symbols[whole[:, None] + np.arange(period)] == cycle).mean(axis=1) >= ALIKE]
    # Between two cycles, a stretch of nearly their length has a few kernels more or fewer.
    known = np.append(0, np.cumsum(np.isin(symbols, cycle)))
    odd = (counts == 0) & (np.abs(gaps - period) <= (1 - ALIKE) * period) & (begins < starts[-1])
    odd &= known[begins + gaps] - known[begins] >= ALIKE * gaps
    found = np.concatenate([starts, whole, begins[odd]])
    lengths = np.append(np.full(len(starts) + len(whole), period), gaps[odd])
    order = np.argsort(found)
    return found[order], lengths[order]


def _with_copies(kind: Array, kernels: Array, starts: Array, sizes: Array) -> tuple[Array, Array]:
    """Widen each cycle over the memcpys and memsets that usually lead or trail its kernels."""
    first, last = kernels[starts], kernels[starts + sizes - 1]
    is_copy = (kind == Kind.MEMCPY) | (kind == Kind.MEMSET)
    heads = run_starts(is_copy)
    lengths = run_lengths(heads, len(kind))
    copies = np.concatenate([np.repeat(np.where(is_copy[heads], lengths, 0), lengths), [0]])  # [-1] is 0 too
    before, after = copies[first - 1], copies[last + 1]
    lead, trail = int(np.median(before)), int(np.median(after))
    if np.mean(last[:-1] + after[:-1] + 1 == first[1:]) > 0.5:  # nothing parts them; the last cycle shows its share
        trail = min(trail, int(after[-1]))
        lead -= min(lead, trail)
    first = first - np.minimum(before, lead)
    return first, np.minimum(last + np.minimum(after, trail), np.append(first[1:] - 1, len(kind)))
