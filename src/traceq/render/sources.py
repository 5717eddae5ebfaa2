"""Source lines as people are shown them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from traceq.common.name_folding import ranges

TELLS_NOTHING = ("__init__.py", "model.py", "modules.py", "layers.py", "utils.py")  # without their folder


def brief(sources: Iterable[str]) -> str:
    """/srv/models/nets.py:40 and :41 are nets.py:{40,41}."""
    lines = defaultdict(list)
    for source in dict.fromkeys(sources):
        file, _, line = source.rpartition(":")
        lines[file].append(int(line))
    return ", ".join(f"{_name(file)}:{ranges(numbers)}" for file, numbers in lines.items())


def _name(file: str) -> str:
    parts = re.split(r"[/\\]", file)
    return "/".join(parts[-2:]) if parts[-1] in TELLS_NOTHING else parts[-1]
