"""The user's patterns. Only * and ? are special, since layer names are full of brackets."""

import fnmatch
import re


def escaped(pattern: str) -> str:
    """The pattern as a shell or SQL glob."""
    return re.sub(r"([\[\\])", lambda match: "[[]" if match[1] == "[" else "\\\\", pattern)


def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
