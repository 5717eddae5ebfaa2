"""The budget file."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from traceq.common import toml_tables, units
from traceq.errors import InputError
from traceq.results import CLASSES, LIBRARIES, PRECISIONS, ROLES

VERSION = 1
UNITS = {
    **dict.fromkeys(("launches", "transfers", "nodes", "cpu_nodes"), "count"),
    **dict.fromkeys(("busy", "span", "period", "layer_time"), "ns"),
    **dict.fromkeys(("share", "unknown_share"), "share"),
}
STATS = ("median", "mean", "p90", "p99", "min", "max")
LEVELS = ("error", "warn")
WORDS = {"class": CLASSES, "library": LIBRARIES, "role": ROLES, "precision": PRECISIONS}
GLOBS = ("kernel", "layer", "node", "op_type")
KEYS = ("name", "metric", "stat", "level", "min", "max", "max_increase", "engine", *WORDS, *GLOBS)
# The metrics that belong to a whole inference, and the selectors that each still takes.
WHOLE = {"span": (), "period": (), "transfers": (), "unknown_share": (), "cpu_nodes": ("node", "op_type")}
PERCENT = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*%\s*")


@dataclass(frozen=True, kw_only=True)
class Limit:
    name: str
    metric: str
    stat: str = "median"
    level: str = "error"
    engine: str | None = None
    selectors: dict[str, str] = field(default_factory=dict)
    min: float | None = None
    max: float | None = None
    increase: float | None = None  # an amount
    growth: float | None = None  # a share of the baseline

    @property
    def unit(self) -> str:
        return UNITS[self.metric]

    @property
    def is_relative(self) -> bool:
        return self.increase is not None or self.growth is not None

    @property
    def is_ban(self) -> bool:
        return self.max == 0


@dataclass(frozen=True)
class Budget:
    path: Path
    limits: list[Limit]


def read(path: Path) -> Budget:
    document = toml_tables.read(path)
    document.only(("version", "limit", "rule"))
    if (version := document.values.get("version", VERSION)) != VERSION or isinstance(version, bool):
        raise document.error("version", f"this traceq reads budgets of version {VERSION}, not {version!r}")
    if not (tables := document.array("limit")):
        raise InputError(
            path, "the budget has no [[limit]] tables, so it could never fail. `traceq budget` writes a first one"
        )
    return Budget(path, [_limit(table) for table in tables])


def _limit(table: toml_tables.Table) -> Limit:
    table.only(KEYS)
    if (metric := table.word("metric", UNITS)) is None:
        raise table.error("metric", f"it needs a metric: {', '.join(UNITS)}")
    chosen = {key: table.word(key, words) for key, words in WORDS.items()} | {key: table.text(key) for key in GLOBS}
    selectors = {key: value for key, value in chosen.items() if value is not None}
    for key in selectors:
        if key not in WHOLE.get(metric, selectors):
            raise table.error(
                key, f"{metric} belongs to the whole inference, so it takes no {key}. Use busy or launches"
            )
    if metric == "share" and not selectors:
        raise table.error("metric", 'share needs a selector, such as class = "copy": the whole is always 100%')
    engine = table.values.get("engine")
    if isinstance(engine, bool) or not isinstance(engine, int | str | None):
        raise table.error("engine", "engine is a number, or a model's file name without its extension")

    relative = PERCENT.fullmatch(str(table.values.get("max_increase")))
    least, most = _amount(table, "min", UNITS[metric]), _amount(table, "max", UNITS[metric])
    increase = None if relative else _amount(table, "max_increase", UNITS[metric])
    if not table.values.keys() & {"min", "max", "max_increase"}:
        raise table.error("metric", "it needs max, min or max_increase")
    if least is not None and most is not None and least > most:
        raise table.error("min", "min is above max")
    stat = table.word("stat", STATS) or "median"
    described = " ".join(
        [*([stat] if stat != "median" else []), metric, *(f"{key}={value}" for key, value in selectors.items())]
    )
    return Limit(
        name=table.text("name") or described,
        metric=metric,
        stat=stat,
        level=table.word("level", LEVELS) or "error",
        engine=None if engine is None else str(engine),
        selectors=selectors,
        min=least,
        max=most,
        increase=increase,
        growth=float(relative[1]) / 100 if relative else None,
    )


def _amount(table: toml_tables.Table, key: str, unit: str) -> float | None:
    value = table.values.get(key)
    if value is None:
        return None
    number = value if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf else None
    if number == 0 or (number is not None and (unit == "count" or (unit == "share" and number <= 1))):
        return number
    if unit == "ns" and (ns := units.parse_time(str(value))) is not None:
        return ns
    if unit == "share" and (percent := PERCENT.fullmatch(str(value))):
        return float(percent[1]) / 100
    wanted = {
        "ns": 'a time with its unit (ns, us, µs, ms or s), such as "130 us"',
        "share": 'a share, such as "5%"',
        "count": "a number, such as 21",
    }
    raise table.error(key, f"{key} must be {wanted[unit]}, not {value!r}")
