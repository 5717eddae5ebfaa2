"""Writes many node names as one pattern: /blocks.{0..3}/attn/{q,k,v}/MatMul."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

NUMBER = re.compile(r"((?<![0-9])(?:0|[1-9][0-9]{0,8})(?![0-9]))")
MAX_DEPTH = 40  # the rest of a deeper name is one part


def family(names: Iterable[str]) -> tuple[str, ...]:
    """What repeated blocks have in common. The last part keeps its number: MatMul and MatMul_1 do different work."""
    parts = (name.rpartition("/") for name in names)
    return tuple(
        sorted({f"{NUMBER.sub('#', path)}/{last}" if slash else NUMBER.sub("#", last) for path, slash, last in parts})
    )


def fold(names: Sequence[str]) -> str:
    # A layer's name may be a sentence about nodes, and is not a path.
    paths = [[name] if " " in name else name.split("/", MAX_DEPTH) for name in dict.fromkeys(names) if name is not None]
    return ", ".join(_branches(paths, top=True))


def _branches(paths: list[list[str]], top: bool = False) -> list[str]:
    """Siblings under which the same names lie are written once."""
    below = defaultdict(list)
    siblings = defaultdict(list)
    for head, *rest in paths:
        below[head, bool(rest)].append(rest)
    for (head, has_more), rests in below.items():
        siblings[f"/{_either(_branches(rests))}" if has_more else ""].append(head)
    found = []
    for tail, heads in siblings.items():
        numbered = _numbered(heads)
        found += [head + tail for head in numbered] if top or not tail else [_either(numbered) + tail]
    return found


def _either(choices: list[str]) -> str:
    if len(choices) == 1:
        return choices[0]
    return "{" + (", " if any("/" in each or "," in each for each in choices) else ",").join(choices) + "}"


def _numbered(words: list[str]) -> list[str]:
    """Words that differ in their last number become one."""
    alike = defaultdict(list)
    for word in words:
        *before, number, after = parts if len(parts := NUMBER.split(word)) > 1 else (word, None, "")
        alike["".join(map(str, before)), after, number is None].append(number)
    return [
        before + ("" if plain else _numbers(sorted(int(each or 0) for each in numbers))) + str(after)
        for (before, after, plain), numbers in alike.items()
    ]


def _numbers(numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    text = ",".join(f"{run[0]}..{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)
    return f"{{{text}}}" if len(numbers) > 1 else text
