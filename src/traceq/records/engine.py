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
    foreign_node: str | None = None  # the ForeignNode or Myelin region that it lies in
    median_ns: int | None = None
    typical: bool = True  # most inferences run it
    kernel: str = ""  # its short name
    op_types: list[str] = field(default_factory=list)  # of its nodes, without the views that come along
    module: str | None = None  # the deepest that holds all its nodes
    in_plugin: bool = False


@dataclass
class NodeRow:
    """An ONNX node of an engine. queries/tables/nodes.sql describes the first fields."""

    node: str
    op_type: str | None
    engine: int = 0
    position: int = 0
    module: str = ""
    is_plugin: bool = False
    consumers: list[str] = field(default_factory=list)
    attention: str | None = None  # the Softmax of the attention block that it is part of
    mode: str | None = None  # a Pad's

    def __post_init__(self) -> None:
        self.module = self.node.rpartition("/")[0]


@dataclass
class CpuNode:
    """A node that ONNX Runtime ran on the CPU, with what is known of its cost."""

    engine: int | None
    node: str
    op_type: str
    harmless: bool
    host_ns: int | None = None
    line: int | None = None
    text: str | None = None


@dataclass
class Shape:
    """A variant, as much of it as is needed to compare it with its like in another run."""

    grids: str  # a digest
    inferences: int
    cost_ns: int  # the median of busy plus transfer time
    spread_ns: int
    span_ns: int
    own_ns: list[int] = field(default_factory=list)  # of each of the engine's steps; empty if it is the only variant


@dataclass
class Worked:
    """An engine and its steps."""

    engine: Engine
    steps: list[Draft]
    nodes: list[NodeRow] = field(default_factory=list)
    layers: list[Draft] = field(default_factory=list)  # beside a trace, the rows of trtexec's or ONNX Runtime's profile
    shapes: list[Shape] = field(default_factory=list)
    cpu_nodes: list[CpuNode] = field(default_factory=list)
