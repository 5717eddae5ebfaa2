"""JSON as it comes out of a terminal: with other output around it or between its records, or cut short."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from traceq.errors import InputError

DECODER = json.JSONDecoder(strict=False)  # TensorRT 8.6 writes control characters raw
# Half a surrogate pair cannot be printed or stored. The group is what only looks like one, and is kept.
HALF_PAIR = re.compile(r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
REPLACEMENT = r"\u003f"  # a question mark, as long as what it replaces
RECORD = re.compile(r'\{\s{0,200}"')
NEXT_RECORD = re.compile(r'\s{0,200},\s{0,200}(?=\{\s{0,200}")')
TRAILING_COMMA = re.compile(r",\s{0,200}[\]}]")
QUOTED_NUMBER = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,30})?(?:[eE]-[0-9]{1,2})?")
MAX_BAD_RECORDS = 10_000
MAX_NUMBER = 1e30
NEAR_END = 200  # characters; an error this close to the end means that the file was cut


def value(path: Path, text: str, start: int) -> Any:
    return _decoded(path, _without_half_pairs(text), start)[0]


def _without_half_pairs(text: str) -> str:
    return HALF_PAIR.sub(lambda match: match[1] or REPLACEMENT, text)


def _decoded(path: Path, text: str, start: int) -> tuple[Any, int]:
    """The value, and where it ends."""
    try:
        return DECODER.raw_decode(text, start)
    except RecursionError:
        raise InputError(path, "the JSON is nested more deeply than traceq's limit of about 1,000 levels") from None
    except json.JSONDecodeError as error:
        comma = TRAILING_COMMA.match(text, max(text.rfind(",", 0, error.pos + 1), 0))
        if comma and error.pos < comma.end():
            line = text.count("\n", 0, comma.start()) + 1
            raise InputError(path, f"the JSON has a comma after a last item, at line {line}. Remove it") from None
        cause = "is cut short" if len(text) - error.pos < NEAR_END or "Unterminated" in error.msg else "is damaged"
        raise InputError(path, f"the JSON {cause} at line {error.lineno}: {error.msg.lower()}") from None
    except ValueError as error:
        raise InputError(path, f"the JSON is damaged: {error}") from None


def records(path: Path, text: str, start: int) -> tuple[list[dict[str, Any]], bool]:
    """The objects of the array at `start`, and whether the array was whole. Failing that, those within a line."""
    try:
        found = value(path, text, start)
        if not isinstance(found, list):
            return [], True
        return [record for record in found if isinstance(record, dict)], True
    except InputError:
        found, bad = [], 0
        for line in text[start:].split("\n"):
            try:
                for record in _records_in_line(path, line):
                    found.append(record)  # one at a time, to keep those before a damaged one
            except InputError:
                bad += 1
        if not found or bad > MAX_BAD_RECORDS:
            raise
        return found, not bad and bool(re.search(r"^\]|\}\s{0,9}\]$", text[start:], re.MULTILINE))


def _records_in_line(path: Path, line: str) -> Iterator[dict[str, Any]]:
    line = _without_half_pairs(line)
    opening = RECORD.search(line)
    start = opening.start() if opening else None
    while start is not None:
        record, end = _decoded(path, line, start)
        yield record
        following = NEXT_RECORD.match(line, end)
        start = following.end() if following else None


def number(record: dict[str, Any], *keys: str) -> float | None:
    for key in keys:
        if isinstance(found := record.get(key), int | float) and abs(found) < MAX_NUMBER:
            return float(found)
        if isinstance(found, str) and QUOTED_NUMBER.fullmatch(found):
            return float(found)
    return None
