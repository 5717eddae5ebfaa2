"""Writes many node names as one pattern: /blocks.{0..3}/attn/{q,k,v}/MatMul."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

NUMBER = re.compile(r"((?<![0-9])(?:0|[1-9][0-9]{0,8})(?![0-9]))")
MAX_DEPTH = 40  # the rest of a deeper name is one part


def family(names: Iterable[str]) -> tuple[str, ...]:
    """What repeated blocks have in common. The last part keeps its number: MatMul and MatMul_1 do different work."""
    patterns = set()
    for name in names:
        path, slash, last = name.rpartition("/")
        if slash:
            patterns.add(f"{NUMBER.sub('#', path)}/{last}")
        else:
            patterns.add(NUMBER.sub("#", last))
    return tuple(sorted(patterns))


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
        if top or not tail:
            found += [head + tail for head in numbered]
        else:
            found.append(_either(numbered) + tail)
    return found


def _either(choices: list[str]) -> str:
    if len(choices) == 1:
        return choices[0]
    nested = any("/" in choice or "," in choice for choice in choices)
    separator = ", " if nested else ","
    return "{" + separator.join(choices) + "}"


def _numbered(words: list[str]) -> list[str]:
    """Words that differ in their last number become one."""
    alike: dict[tuple[str, str | None], list[int]] = {}  # by the text before and after the number
    for word in words:
        parts = NUMBER.split(word)
        if len(parts) == 1:
            alike[word, None] = []
        else:
            alike.setdefault(("".join(parts[:-2]), parts[-1]), []).append(int(parts[-2]))
    return [before + _numbers(sorted(numbers)) + (after or "") for (before, after), numbers in alike.items()]


def _numbers(numbers: list[int]) -> str:
    """0, 1, 2, 5 and 6 are {0..2,5,6}."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    text = ",".join(f"{run[0]}..{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)
    return f"{{{text}}}" if len(numbers) > 1 else text
