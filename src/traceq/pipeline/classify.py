"""Hands steps to the rules in queries/classify/, and takes their classes back."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from traceq.attribution.evidence import IDLE_TYPES
from traceq.common import globs, kernel_names
from traceq.db.session import Session
from traceq.errors import InputError
from traceq.graph.operators import VIEWS
from traceq.records.engine import Draft, NodeRow
from traceq.results import CLASSES, LIBRARIES
from traceq.runtimes import layer_names

GENERATED = ("__myl_", "_gemm_mha", "_gemv_mha", "mha_v")  # a layer with such a name runs a kernel of that name


@dataclass
class KernelName:
    name: str
    qualified: str
    short: str


@dataclass
class Rule:
    rank: int
    kernel: str
    class_: str | None
    library: str | None


@dataclass
class Clue:
    position: int
    kind: str
    kernel: str | None
    layer_kind: str
    layer_type: str | None
    format: str | None
    idle: bool
    runtime: str
    op_types: list[str]
    in_plugin: bool


def provide(session: Session, names: Iterable[str], rules: Path | None) -> None:
    rows = [KernelName(name, kernel_names.qualified(name), kernel_names.short(name)) for name in set(names)]
    session.provide("kernel_names", KernelName, rows)
    session.provide("user_rules", Rule, _rules(rules) if rules else [])


def kernel_of(step: Draft) -> str | None:
    if step.kind != "layer":
        return step.name if step.kind == "kernel" else None
    return step.tactic or (step.name if step.name.startswith(GENERATED) else None)


def classify(session: Session, steps: list[Draft]) -> None:
    if not steps:
        return
    session.provide("clues", Clue, [_clue(position, step) for position, step in enumerate(steps)])
    for step, row in zip(steps, session.rows("step_classes"), strict=True):
        step.class_, step.library, step.role, step.precision = (
            row["class_"],
            row["library"],
            row["role"],
            row["precision"],
        )
        if step.role == "compute":
            step.serves = []


def describe_nodes(steps: list[Draft], nodes: list[NodeRow]) -> None:
    """What the steps' nodes say about them."""
    rows = {row.node: row for row in nodes}
    for step in steps:
        own = [rows[node] for node in step.nodes]
        working = [row for row in own if row.op_type not in VIEWS] or own
        step.op_types = list(dict.fromkeys(row.op_type or step.ort_op or "?" for row in working)) or (
            [step.ort_op] if step.ort_op else []
        )
        step.in_plugin = any(row.is_plugin for row in own) or (step.layer_type or "").startswith("Plugin")
        modules = [row.module.split("/") for row in working or (rows[node] for node in (*step.serves, *step.region))]
        step.module = _common_module(modules) if modules else None
        step.kernel = kernel_names.short(step.name) if step.kind == "kernel" else step.name
        layer = step.layer or ""
        step.foreign_node = layer if layer_names.parse(layer).kind == "foreign" else layer_names.region_of(layer)


def _common_module(modules: list[list[str]]) -> str:
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*modules, strict=False))
    return "/".join(parts[0] for parts in shared) or "/"


def _clue(position: int, step: Draft) -> Clue:
    kind = layer_names.parse(step.layer or "").kind
    runtime = "onnxruntime" if step.ort_op else "myelin" if kind in ("foreign", "myelin") else "tensorrt"
    idle = step.kind == "layer" and step.layer_type in IDLE_TYPES
    return Clue(
        position,
        step.kind,
        kernel_of(step),
        kind,
        step.layer_type,
        step.format,
        idle,
        runtime,
        step.op_types,
        step.in_plugin,
    )


def _rules(path: Path) -> list[Rule]:
    from traceq.common import toml_tables

    document = toml_tables.read(path)
    document.only(("rule", "limit", "version"))
    rules = []
    for rank, table in enumerate(document.array("rule")):
        table.only(("kernel", "class", "library"))
        kernel, class_, library = table.text("kernel"), table.word("class", CLASSES), table.word("library", LIBRARIES)
        if not kernel or not (class_ or library):
            raise table.error("kernel", 'a rule needs kernel = "GLOB", and a class or a library')
        rules.append(Rule(rank, globs.for_sql(kernel), class_, library))
    if not rules:
        raise InputError(path, "it has no [[rule]] tables")
    return rules
