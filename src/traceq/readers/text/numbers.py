"""Numbers as any locale writes them. The file as a whole decides what "1,234" means; if it cannot, that is an error."""

import re
from collections.abc import Iterable
from pathlib import Path

from traceq.errors import InputError

NS_PER = {
    **dict.fromkeys(("ns", "nsec", "nsecond"), 1),
    **dict.fromkeys(("us", "µs", "μs", "\ufffds", "usec", "usecond"), 10**3),
    **dict.fromkeys(("ms", "msec", "msecond"), 10**6),
    **dict.fromkeys(("s", "sec", "second"), 10**9),
}
MAX_VALUE = 2**61

# U+FFFD is a no-break space that was saved in a legacy code page.
GROUPING_SPACE = re.compile(r"(?<=\d)[\u00a0\u202f\u2009\ufffd'’](?=\d{3}(?!\d))")
NUMBER = re.compile(r"-?[0-9][0-9., ]{0,40}(?:[eE][-+]?[0-9]{1,3})?")
EITHER_WAY = re.compile(r"-?[1-9][0-9]{0,2}([.,])[0-9]{3}")
MYRIAD = re.compile(r"-?[1-9][0-9]{0,3}([.,])[0-9]{4}")  # some locales group by four digits
OTHER = {".": ",", ",": "."}


def ungroup(text: str) -> str:
    return text if text.isascii() and "'" not in text else GROUPING_SPACE.sub("", text)


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(ungroup(cell).strip()))


class Numbers:
    def __init__(self, path: Path, cells: Iterable[str], whole: Iterable[str] = ()) -> None:
        """`whole` are cells that can only be whole numbers, such as counts."""
        self.path = path
        written = [cell for cell in map(_bare, cells) if NUMBER.fullmatch(cell)]
        marks = {_decimal_mark(cell) for cell in written if not MYRIAD.fullmatch(cell)}
        marks |= {OTHER[match[1]] for cell in whole if (match := EITHER_WAY.fullmatch(_bare(cell)))}
        marks.discard(None)
        self.is_proven = len(marks) == 1
        marks = marks or {match[1] for cell in written if (match := MYRIAD.fullmatch(cell))}
        self.mark = marks.pop() if len(marks) == 1 else None

    def __call__(self, cell: str, whole: bool = False) -> float | None:
        """The cell's value; None if it holds no number."""
        bare = _bare(cell)
        if not NUMBER.fullmatch(bare):
            return None
        mark = _decimal_mark(bare) or "."
        if either := EITHER_WAY.fullmatch(bare):
            if not whole and self.mark is None and either[1] == ",":
                raise self._ambiguous(cell)
            mark = OTHER[either[1]] if whole else (self.mark or ".")
        elif MYRIAD.fullmatch(bare):
            if whole and not self.is_proven:
                raise self._ambiguous(cell)
            mark = self.mark or mark
        if whole and "e" in bare.lower():
            raise InputError(self.path, f"{cell.strip()!r} was rounded by a spreadsheet. Use the original file")
        try:
            return float(bare.replace(OTHER[mark], "").replace(mark, "."))
        except ValueError:
            return None

    def count(self, cell: str) -> int | None:
        value = self(cell, whole=True)
        if value is not None and not value.is_integer():
            raise InputError(self.path, f"{cell.strip()!r} is a count, but not a whole number. Use the original file")
        return self.scaled(value, 1)

    def time(self, cell: str, unit: str, whole: bool = False) -> int | None:
        if unit not in NS_PER:
            raise InputError(self.path, f"{unit!r} is not a unit of time")
        return self.scaled(self(cell, whole), NS_PER[unit])

    def scaled(self, value: float | None, factor: float) -> int | None:
        return None if value is None else nanoseconds(self.path, value * factor)

    def _ambiguous(self, cell: str) -> InputError:
        separator = "comma" if "," in cell else "point"
        return InputError(
            self.path,
            f"{cell.strip()!r} is ambiguous: the {separator} may group digits or mark decimals. "
            "Write the file again with LC_ALL=C",
        )


def nanoseconds(path: Path, value: float) -> int:
    if not 0 <= value < MAX_VALUE:
        raise InputError(path, f"it holds a time or count that is negative or impossibly large ({value:g})")
    return round(value)


def _bare(cell: str) -> str:
    return ungroup(cell).strip().removesuffix("%").replace(" ", "")


def _decimal_mark(cell: str) -> str | None:
    """The decimal mark that the cell proves: a comma for 1.234,5 and 1.234.567 and 0,5, and none for 1,234."""
    marks = [character for character in cell if character in OTHER]
    if not marks or EITHER_WAY.fullmatch(cell):
        return None
    return OTHER[marks[0]] if len(marks) > 1 and len(set(marks)) == 1 else marks[-1]
