"""Source lines as people are shown them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from traceq.common.name_folding import ranges

TELLS_NOTHING = ("__init__.py", "model.py", "modules.py", "layers.py", "utils.py")  # without their folder


class SourceNames:
    """Names each file by the shortest end of its path that no other of these sources' files has."""

    def __init__(self, sources: Iterable[str]) -> None:
        paths = {file: tuple(re.split(r"[/\\]", file)) for file in {source.rpartition(":")[0] for source in sources}}
        ends = Counter(parts[-size:] for parts in paths.values() for size in range(1, len(parts) + 1))
        self.names = {}
        for file, parts in paths.items():
            sizes = range(2 if parts[-1] in TELLS_NOTHING else 1, len(parts) + 1)
            self.names[file] = next(("/".join(parts[-size:]) for size in sizes if ends[parts[-size:]] == 1), file)

    def by_file(self, sources: Iterable[str]) -> list[str]:
        """/srv/models/nets.py:40 and :41 are nets.py:{40,41}."""
        lines = defaultdict(list)
        for source in dict.fromkeys(sources):
            file, _, line = source.rpartition(":")
            lines[file].append(int(line))
        return [f"{self.names[file]}:{ranges(numbers)}" for file, numbers in lines.items()]

    def brief(self, sources: Iterable[str]) -> str:
        return ", ".join(self.by_file(sources))
