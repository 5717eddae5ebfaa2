"""The user's patterns. Only * and ? are special, since layer names are full of brackets."""

import fnmatch
import re


def for_sql(pattern: str) -> str:
    return pattern.replace("\\", "\\\\").replace("[", "\\[")


def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
