"""A step while it is being worked out: its public fields, and the evidence behind them."""

from dataclasses import dataclass, field

from traceq.results import Engine, Step


@dataclass
class Draft(Step):
    engine: int = 0
    step: int = 0
    part: int = 0  # under --range, the runtime's engine that it came from
    continues: bool = False  # launched within the same range as the step before it
    stated: list[str] = field(default_factory=list)  # the nodes that Metadata gives
    layer_type: str | None = None
    tactic: str | None = None
    format: str | None = None  # of its layer's output
    inputs: list[str] = field(default_factory=list)  # its layer's tensors
    outputs: list[str] = field(default_factory=list)
    ort_op: str | None = None
    region: list[str] = field(default_factory=list)  # the nodes of a ForeignNode that no file looks into
    median_ns: int | None = None


@dataclass
class NodeRow:
    """An ONNX node of an engine. queries/tables/nodes.sql describes the fields."""

    engine: int
    node: str
    op_type: str | None
    module: str
    position: int
    is_plugin: bool = False
    consumers: list[str] = field(default_factory=list)
    attention: str | None = None
    mode: str | None = None


@dataclass
class CpuNode:
    """A node that ONNX Runtime ran on the CPU, with what is known of its cost."""

    engine: int | None
    node: str
    op_type: str
    harmless: bool
    host_ns: int | None = None
    copies_ns: int | None = None
    before_step: int | None = None  # the launch that waits for it
    line: int | None = None


@dataclass
class Worked:
    """An engine and its steps."""

    engine: Engine
    steps: list[Draft]
    nodes: list[NodeRow] = field(default_factory=list)
