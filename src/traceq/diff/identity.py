"""Which engines are the same one."""

from collections.abc import Sequence

from traceq.diff.pairing import engine_pairs
from traceq.records.engine import EngineRecord


def pair_engines(base: Sequence[EngineRecord], new: Sequence[EngineRecord]) -> list[tuple[EngineRecord, EngineRecord]]:
    """One to one, in the order of `base`. An engine with no counterpart is in no pair."""
    return engine_pairs(base, new)


def fingerprint(record: EngineRecord) -> str:
    """A line of text by which a budget knows this engine again."""
    return str(record.engine.id)


def find_engines(fingerprints: Sequence[str], engines: Sequence[EngineRecord]) -> list[EngineRecord | None]:
    """Each fingerprint's engine, one to one. A malformed fingerprint raises ValueError."""
    return [next((record for record in engines if fingerprint(record) == text), None) for text in fingerprints]
