"""A baseline: a run's engines and steps as small, sorted JSON, one step a line, which stands in for its trace."""

import json
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from traceq.errors import InputError
from traceq.records.engine import Draft, NodeRow, Worked
from traceq.results import CLASSES, Engine

VERSION = 1
KEY = "traceq_baseline"
# What only attribution needed, what differs from run to run for no reason, and what follows from the rest.
DROPPED: dict[type, set[str]] = {
    Engine: {"pid", "classes", "variants"},
    Draft: {"stated", "inputs", "outputs", "tactic", "format", "part", "continues"}
    | {"engine", "step", "kernel", "foreign_node", "module", "op_types", "in_plugin"},
    NodeRow: {"engine", "position", "module"},
}


def dumps(engines: list[Worked]) -> str:
    return _lines({KEY: VERSION, "engines": [_slim(_pruned(each)) for each in engines]}, 0) + "\n"


def loads(content: dict[str, Any], path: Path) -> list[Worked]:
    version = content.get(KEY)
    if version != VERSION:
        raise InputError(
            path, f"it is a baseline of format {version!r}, and this traceq reads format {VERSION}; upgrade traceq"
        )
    try:
        engines: list[Worked] = _typed(list[Worked], content.get("engines"))
        for each in engines:
            _require_whole(each)
    except (TypeError, ValueError) as error:
        raise InputError(path, f"the baseline is damaged ({error}); write it again with traceq baseline") from None
    for each in engines:
        for place, step in (*enumerate(each.steps), *enumerate(each.layers)):
            step.engine, step.step = each.engine.id, place
        for place, node in enumerate(each.nodes):
            node.engine, node.position = each.engine.id, place
    return engines


def _require_whole(worked: Worked) -> None:
    lengths = {len(shape.own_ns) for shape in worked.shapes}
    if lengths - {len(worked.steps)} and lengths != {0}:
        raise ValueError("a variant's times do not match the steps")
    if not all(shape.inferences for shape in worked.shapes):
        raise ValueError("a variant has no inferences")
    if unlisted := _used_nodes(worked) - {row.node for row in worked.nodes}:
        raise ValueError(f"a step has the node {min(unlisted)}, which is not listed")
    if unknown := {step.class_ for step in worked.steps + worked.layers} - set(CLASSES):
        raise ValueError(f"there is no class {min(unknown)}")


def _used_nodes(worked: Worked) -> set[str]:
    return {node for step in worked.steps + worked.layers for node in (*step.nodes, *step.serves, *step.region)}


def _pruned(worked: Worked) -> Worked:
    """Without the constants, and with only the edges that findings follow."""
    used = _used_nodes(worked)
    kept = [row for row in worked.nodes if row.op_type != "Constant" or row.node in used]
    nodes = [row if row.op_type == "Pad" or row.attention else replace(row, consumers=[]) for row in kept]
    return replace(worked, nodes=nodes)


def _slim(value: Any) -> Any:
    if not is_dataclass(value):
        return [_slim(item) for item in value] if isinstance(value, list) else value
    kept = {
        each.name: getattr(value, each.name) for each in fields(value) if each.name not in DROPPED.get(type(value), ())
    }
    defaults: dict[str, Any] = {
        each.name: each.default if each.default_factory is MISSING else [] for each in fields(value)
    }
    return {name.rstrip("_"): _slim(item) for name, item in kept.items() if item != defaults[name]}


def _lines(value: Any, depth: int) -> str:
    """Indented down to the steps, so that a changed step is one changed line."""
    if depth > 3 or not value or not isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True, ensure_ascii=False)
    pad = " " * depth
    if isinstance(value, list):
        return "[\n" + ",\n".join(f"{pad} {_lines(item, depth + 1)}" for item in value) + f"\n{pad}]"
    keys = sorted(value, key=lambda key: (key != KEY, key))  # the file is recognised by its first key
    return "{\n" + ",\n".join(f'{pad} "{key}": {_lines(value[key], depth + 1)}' for key in keys) + f"\n{pad}}}"


def _typed(kind: Any, value: Any) -> Any:
    if isinstance(kind, UnionType):
        return None if value is None else _typed(get_args(kind)[0], value)
    if get_origin(kind) is list and isinstance(value, list):
        return [_typed(get_args(kind)[0], item) for item in value]
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        given = [each for each in fields(kind) if each.name.rstrip("_") in value]
        return kind(**{each.name: _typed(each.type, value[each.name.rstrip("_")]) for each in given})
    if (type(value) is kind or (kind is float and type(value) is int)) and (kind is not int or 0 <= value < 1 << 62):
        return value
    raise ValueError(f"unexpected value {str(value)[:40]}")
