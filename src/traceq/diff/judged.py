"""What a verdict rests on: the share of an engine's GPU time that was judged, and what was left out."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import fmean

from traceq.common.units import counted
from traceq.diff.like import LikeForLike
from traceq.records.engine import EngineRecord
from traceq.records.scope import GapKind

MIN_JUDGED = 0.9  # for "pass" or "same"
GAPS: dict[GapKind, str] = {
    "outside": "ran outside any inference, as when the NVTX ranges stop",
    "lost": "lost events",
    "warm-up": "ran slowly as the first of a late thread, which counts as warm-up (--warmup 0 takes them in)",
}


@dataclass(frozen=True)
class Judged:
    share: float
    left_out: tuple[str, ...] = ()
    events_dropped: bool = False

    @property
    def doubt(self) -> str | None:
        """Why this is too little to vouch for the run, if it is."""
        if self.share < MIN_JUDGED:
            share = int(self.share * 100)  # rounded down, so that it never reads as enough
            return f"only {share}% of the GPU time was judged: {'; '.join(self.left_out)}"
        return "nsys dropped events, so the figures may be too low" if self.events_dropped else None


def of_engine(record: EngineRecord, paired: Collection[int] | None = None, whose: str = "") -> Judged:
    """`paired` are the places of the variants that have a counterpart, if variants are compared."""
    scope = record.scope
    share = scope.measured_ns / scope.total_ns if scope.gaps and scope.total_ns else 1.0
    left_out = [f"{counted(gap.inferences, 'inference')}{whose} {GAPS[gap.kind]}" for gap in scope.gaps]
    if paired is not None:
        unpaired, time_share = _unpaired(record, paired)
        share *= 1 - time_share
        if unpaired:
            left_out.append(f"{counted(unpaired, 'inference')}{whose} ran input shapes that the other run lacks")
    return Judged(round(share, 6), tuple(left_out), scope.events_dropped)


def of_comparison(like: LikeForLike, both_ways: bool) -> Judged:
    """A check is about the new run, so there the baseline may have variants to spare. A diff is about both."""
    in_base = in_new = None
    if like.by_variant:
        in_new = {after for _, after in like.variants.pairs}
        if both_ways:
            in_base = {before for before, _ in like.variants.pairs}
    new, base = of_engine(like.new, in_new), of_engine(like.base, in_base, " of the base")
    return Judged(min(new.share, base.share), new.left_out + base.left_out, new.events_dropped or base.events_dropped)


def least(all_judged: Iterable[Judged]) -> Judged:
    return min(all_judged, key=lambda judged: (judged.doubt is None, judged.share))


def _unpaired(record: EngineRecord, paired: Collection[int]) -> tuple[int, float]:
    """Their number, and their share of the time."""
    times = [
        variant.inferences * (fmean(variant.busy_ns) if variant.busy_ns else variant.cost_ns)
        for variant in record.variants
    ]
    unpaired = [place for place in range(len(times)) if place not in paired]
    inferences = sum(record.variants[place].inferences for place in unpaired)
    return inferences, sum(times[place] for place in unpaired) / (sum(times) or 1)
