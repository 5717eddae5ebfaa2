"""Writes many node names as one pattern: /blocks.{0..3}/attn/{q,k,v}/MatMul."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from os.path import commonprefix

NUMBER = re.compile(r"((?<![0-9])(?:0|[1-9][0-9]{0,8})(?![0-9]))")
MAX_PARTS = 60  # a longer name is left as it is


def family(names: Iterable[str]) -> tuple[str, ...]:
    """What repeated blocks have in common. The last part keeps its number: MatMul and MatMul_1 do different work."""
    parts = (name.rpartition("/") for name in names)
    return tuple(sorted({f"{NUMBER.sub('#', path)}/{last}" if slash else NUMBER.sub("#", last) for path, slash, last in parts}))


def fold(names: Sequence[str]) -> str:
    by_number = _merged([NUMBER.split(name) for name in dict.fromkeys(names) if name is not None], 2, _numbers)
    patterns = ["/".join(parts) for parts in _merged(["".join(parts).split("/") for parts in by_number], 1, _words)]
    shared = commonprefix(patterns).rpartition("/")[0]
    if len(patterns) > 1 and shared and shared.count("{") == shared.count("}"):
        return f"{shared}/{{{', '.join(pattern[len(shared) + 1 :] for pattern in patterns)}}}"
    return ", ".join(patterns)


def _merged(rows: list[list[str]], stride: int, write: Callable[[list[str]], str]) -> list[list[str]]:
    """Merge the rows that differ in one place only, place by place. Numbers go first to last, words last to first."""
    places = range(stride - 1, min(max(map(len, rows), default=0), MAX_PARTS), stride)
    for place in places if stride == 2 else reversed(places):
        alike = defaultdict(list)
        for index, row in enumerate(rows):
            foldable = place < len(row) > 1 and "{" not in row[place] and row[place]
            alike[(*row[:place], None, *row[place + 1 :]) if foldable else (str(index),)].append(row)
        rows = [
            [*same[0][:place], write([row[place] for row in same]), *same[0][place + 1 :]] if len(same) > 1 else same[0]
            for same in alike.values()
        ]
    return rows


def _numbers(texts: list[str]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(map(int, texts))), lambda pair: pair[1] - pair[0])]
    return _words([f"{run[0]}..{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs])


def _words(texts: list[str]) -> str:
    return f"{{{','.join(texts)}}}"
