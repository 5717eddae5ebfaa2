"""JSON as it comes out of a terminal: with other output around it or between its records, or cut short."""

import json
import re
from pathlib import Path
from typing import Any

from traceq.errors import InputError

DECODER = json.JSONDecoder(strict=False)  # TensorRT 8.6 writes control characters raw
# Half a surrogate pair cannot be printed or stored. The group is what only looks like one, and is kept.
HALF_PAIR = re.compile(r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
REPLACEMENT = r"\u003f"  # a question mark, as long as what it replaces
RECORD = re.compile(r'\{\s{0,200}"')
MAX_BAD_RECORDS = 10_000
MAX_NUMBER = 1e30
NEAR_END = 200  # characters; an error this close to the end means that the file was cut


def value(path: Path, text: str, start: int) -> Any:
    text = HALF_PAIR.sub(lambda match: match[1] or REPLACEMENT, text)
    try:
        found = DECODER.raw_decode(text, start)[0]
    except RecursionError:
        raise InputError(path, "the JSON is nested more deeply than traceq's limit of about 1,000 levels") from None
    except json.JSONDecodeError as error:
        cause = "is cut short" if len(text) - error.pos < NEAR_END or "Unterminated" in error.msg else "is damaged"
        raise InputError(path, f"the JSON {cause} at line {error.lineno}: {error.msg.lower()}") from None
    except ValueError as error:
        raise InputError(path, f"the JSON is damaged: {error}") from None
    return found


def records(path: Path, text: str, start: int) -> tuple[list[dict[str, Any]], bool]:
    """The objects of the array at `start`, and whether the array was whole. Failing that, those that fill a line."""
    try:
        found = value(path, text, start)
        if not isinstance(found, list):
            return [], True
        return [record for record in found if isinstance(record, dict)], True
    except InputError:
        found, bad = [], 0
        for line in text[start:].split("\n"):
            if opening := RECORD.search(line):
                try:
                    found.append(value(path, line, opening.start()))
                except InputError:
                    bad += 1
        if not found or bad > MAX_BAD_RECORDS:
            raise
        return found, not bad and bool(re.search(r"^\]|\}\s{0,9}\]$", text[start:], re.MULTILINE))


def number(record: dict[str, Any], *keys: str) -> float | None:
    for key in keys:
        if isinstance(found := record.get(key), int | float) and abs(found) < MAX_NUMBER:
            return float(found)
    return None
