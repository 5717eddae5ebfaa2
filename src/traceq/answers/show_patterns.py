"""Which names a pattern of show means."""

import difflib
import re
from collections.abc import Callable, Iterable

from traceq.common import braces, globs

LINE = re.compile(r":[0-9]+$")  # nets.py:2 is no part of nets.py:29
SUGGESTIONS, MAX_SUGGESTED_LENGTH = 3, 120


def tests(pattern: str) -> list[Callable[[str], object]]:
    """From the strictest to the loosest. The first that any name passes is the one that counts."""
    unfolded = _unfolded(pattern)
    with_wildcards = [globs.compiled(name) for name in unfolded if "*" in name or "?" in name]
    within = globs.compiled(f"*{pattern}" if LINE.search(pattern) else f"*{pattern}*")
    return [
        lambda name: name == pattern,
        lambda name: name in unfolded or any(glob.match(name) for glob in with_wildcards),
        within.match,
        re.compile(within.pattern, re.IGNORECASE).match,
    ]


def _unfolded(text: str) -> set[str]:
    """The names in what attribute prints: "~ /a: b, c.{0,1} for /d" has /a/b, /a/c.0 and /a/c.1."""
    own = text.removeprefix("~ ").removeprefix("for ").partition(" for ")[0]
    start, colon, rest = own.rpartition(": ")
    patterns = rest.split(", ")
    if colon:
        patterns = [start + separator + pattern for pattern in patterns for separator in "/."]
    if any(" " in pattern for pattern in patterns):  # a layer's name may be a sentence, and is not a list
        patterns = []
    return {text, *(name for pattern in (text, *patterns) for name in braces.expanded(pattern))}


def near(pattern: str, names: Iterable[str]) -> list[str]:
    by_lower_case = {name.lower(): name for name in names if len(name) <= MAX_SUGGESTED_LENGTH}
    close = difflib.get_close_matches(pattern.lower(), by_lower_case, SUGGESTIONS, cutoff=0.5)
    return [by_lower_case[name] for name in close]
