"""Offers a run's records to DuckDB as flat tables. Each goes there once, and only if a query needs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from traceq.common import modules
from traceq.db.session import Session
from traceq.pipeline import from_trace, load_timeline, warmup
from traceq.pipeline.classify import KernelClass
from traceq.pipeline.run_record import LogLayer, RunRecord
from traceq.records.engine import CpuNode
from traceq.records.facts import KernelTotal
from traceq.records.nodes import NodeRecord
from traceq.records.options import Warmup
from traceq.records.samples import TraceTables
from traceq.records.steps import Names, StepRecord
from traceq.results import Engine, LogEvent, Step


@dataclass(frozen=True, kw_only=True)
class StepRow(Step):
    """A row of step_records: the public step, and what findings need besides."""

    engine: int
    step: int
    kernel: str  # its short name
    typical: bool
    runtime: str | None
    layer_type: str | None
    tactic: str | None
    inputs: Names
    outputs: Names
    ort_op: str | None
    foreign_node: str | None
    opaque: bool
    region: Names
    op_types: Names
    ancestors: list[str]  # of its module, the outermost first
    authors: Names
    code: str | None  # of its first source line
    in_plugin: bool


@dataclass(frozen=True, kw_only=True)
class NodeRow:
    """A row of node_rows."""

    engine: int
    node: str
    op_type: str | None
    position: int
    module: str
    module_class: str | None
    source_file: str | None
    source_line: int | None
    is_plugin: bool
    consumers: Names
    attention: str | None
    mode: str | None


def offer(session: Session, run: RunRecord) -> None:
    """The session may be the one that measured the run, or a new one."""
    engines = run.engines
    steps = (_step_row(record.engine.id, step) for record in engines for step in record.steps)
    nodes = (_node_row(record.engine.id, node) for record in engines for node in record.nodes)
    from_trace.offer_tables(session, _trace_of(run))
    if run.kernel_totals is not None:
        session.provide("kernel_totals", KernelTotal, run.kernel_totals)
    session.provide("kernel_classes", KernelClass, run.kernels.values())
    session.provide("engine_rows", Engine, [record.engine for record in engines])
    session.provide("step_records", StepRow, steps)
    session.provide("node_rows", NodeRow, nodes)
    session.provide("totals_without_engines", KernelTotal, () if engines else run.kernel_totals or ())
    session.provide("cpu_nodes", CpuNode, run.cpu_nodes)
    session.provide("log_events", LogEvent, run.log)
    session.provide("log_layers", LogLayer, run.log_layers)


def _trace_of(run: RunRecord) -> Callable[[], TraceTables]:
    """Without a trace, its tables are empty."""
    return cache(lambda: run.trace or warmup.marked(load_timeline.nothing(), Warmup(0, 0)))


def _node_row(engine: int, node: NodeRecord) -> NodeRow:
    return NodeRow(
        engine=engine,
        node=node.node,
        op_type=node.op_type,
        position=node.position,
        module=node.module,
        module_class=node.module_class,
        source_file=node.source.file if node.source else None,
        source_line=node.source.line if node.source else None,
        is_plugin=node.is_plugin,
        consumers=node.consumers,
        attention=node.attention,
        mode=node.mode,
    )


def _step_row(engine: int, step: StepRecord) -> StepRow:
    label, runtime, placement = step.label, step.label.runtime, step.placement
    return StepRow(
        **vars(step.public()),
        engine=engine,
        step=step.number,
        kernel=step.short_name,
        typical=step.timing.typical,
        runtime=runtime.name if runtime else None,
        layer_type=label.layer_type,
        tactic=label.tactic,
        inputs=label.inputs,
        outputs=label.outputs,
        ort_op=label.ort_op,
        foreign_node=label.foreign_node,
        opaque=step.is_opaque,
        region=step.match.region,
        op_types=placement.op_types,
        ancestors=modules.ancestors(placement.module or ""),
        authors=tuple(author or modules.ROOT for author in placement.authors),
        code=placement.sources[0].code if placement.sources else None,
        in_plugin=placement.in_plugin,
    )
