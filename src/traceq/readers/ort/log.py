"""ONNX Runtime's log: where nodes were placed, the copies that this adds, and convolutions in fallback mode."""

import re
from pathlib import Path

from traceq.readers.ort.partitions import Partitions
from traceq.readers.text.lines import LineReader
from traceq.records.facts import Fact, Log, Remark
from traceq.results import LogEvent, Note

PREFIX = re.compile(
    r"\[([VIWEF]):onnxruntime:[^\]]{0,400}\] ?"
    r"|\b(?:TRACE|DEBUG|INFO|WARN|ERROR) .{0,300}?\bort(?:::\w{1,40}){0,4}[:\]] "  # Rust's ort crate
)
PREFIX_WITHIN = 600  # characters of the start of a line
NO_KERNEL = re.compile(
    r"(?:not found in registries|Fallback to CPU execution provider) for Op type: (\w{1,200}) node name: ?"
)
FORCED = "Force fallback to CPU execution for node: "
COPY = re.compile(r"Add (Memcpy(?:From|To)Host) (?:after|before) ")
COPY_COUNT = re.compile(r"\b(\d{1,9}) Memcpy nodes are added")
PLACED = re.compile(r"(All nodes|Node\(s\)) placed on \[(\w{1,100})\]")
NODE_COUNT = re.compile(r"Number of nodes: (\d{1,9})")
PLACEMENT = re.compile(r" {1,8}(\w{1,200}) \((.*)\)")
FALLBACK_MODE = ") running in Fallback mode"
CONV = re.compile(r"\bOP (\w{1,200})\(")
SUBGRAPHS = "number of subgraphs running on TensorRT execution provider is "
SUBGRAPH_COUNT = re.compile(SUBGRAPHS + r"(\d{1,9})")


class OrtLog(LineReader):
    TRIGGERS = (
        ":onnxruntime:",
        "for Op type: ",
        "Memcpy nodes are added",
        FORCED,
        FALLBACK_MODE,
        SUBGRAPHS,
        " placed on [",
    )

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.events: list[LogEvent] = []
        self.op_types: dict[str, str] = {}
        self.knows_placement = False
        self.nodes: dict[str, LogEvent] = {}
        self.provider = ""
        self.seen = False
        self.unplaced: set[str] = set()  # nodes without a CUDA kernel, until their session's placements are listed
        self.to_list = 0  # how many more nodes the provider's list holds
        self.convs: dict[str, LogEvent] = {}
        self.partitions = Partitions()

    def feed(self, number: int, line: str) -> None:
        prefix = PREFIX.search(line, 0, PREFIX_WITHIN)
        message = line[prefix.end() :].rstrip() if prefix else line.rstrip()
        self.seen |= bool(prefix)
        if match := NO_KERNEL.search(message):
            self._node("cpu_node", number, message[match.end() :], match[1], message)
        elif FORCED in message:
            node, _, op_type = message.partition(FORCED)[2].partition(" because ")[0].partition(" of type ")
            self._node("shape_node", number, node, op_type, message)
        elif match := COPY.search(message):
            tensor = message[match.end() :].rpartition(" for ")[0]
            self.events.append(LogEvent("memcpy_node", number, tensor, match[1], text=message))
        elif match := COPY_COUNT.search(message):
            self.events.append(LogEvent("memcpy_count", number, amount=int(match[1]), text=message))
        elif "Maximum number of events reached" in message:
            self.events.append(LogEvent("profile_full", number, text=message))
        elif FALLBACK_MODE in message and (match := CONV.search(message)):
            node = message[match.end() :].partition(FALLBACK_MODE)[0]
            self.convs.setdefault(node, LogEvent("conv_fallback", number, node, match[1], text=message))
        elif match := SUBGRAPH_COUNT.search(message):
            self.partitions.state(LogEvent("trt_engines", number, amount=int(match[1]), text=message))
        elif message.endswith("Node placements"):
            self.provider = ""
            self.partitions.start_placements()
        elif match := PLACED.search(message):
            self.provider = match[2] if match[1] == "Node(s)" else ""
            self.knows_placement = True
            count = NODE_COUNT.search(message)
            self.to_list = int(count[1]) if count else 0
            if match.groups() == ("All nodes", "CPUExecutionProvider"):
                self.unplaced.clear()
                self.events.append(LogEvent("all_on_cpu", number, amount=int(count[1]) if count else 1, text=message))
            elif match[1] == "All nodes":
                self._drop_unplaced()
        elif self.provider and (match := PLACEMENT.fullmatch(message)):
            self._placed(number, match[2], match[1], message.strip())
        elif prefix and not message.startswith(" "):
            self.provider = ""

    def _placed(self, number: int, name: str, op_type: str, message: str) -> None:
        self.partitions.placed.append(LogEvent("outside_trt", number, name, op_type, text=message))
        if self.provider != "CPUExecutionProvider":
            return
        self._node("cpu_placed", number, name, op_type, message)
        self.unplaced.discard(name)
        self.to_list -= 1
        if self.to_list == 0:
            self._drop_unplaced()

    def _drop_unplaced(self) -> None:
        """An operator without a kernel may be inlined as others that have one. The placements have the last word."""
        for name in self.unplaced:
            del self.nodes[name]
        self.unplaced.clear()

    def _node(self, kind: str, number: int, name: str, op_type: str, message: str) -> None:
        """A node is reported once for each pass over the graph; the first report gives the reason."""
        name = name or f"{op_type} on line {number}"
        if kind == "cpu_node" and name not in self.nodes:
            self.unplaced.add(name)
        self.nodes.setdefault(name, LogEvent(kind, number, name, op_type, text=message))
        if op_type:
            self.op_types[name] = op_type

    def finish(self, ends_in_newline: bool) -> list[Fact]:
        self.partitions.end_session()
        events = [*self.events, *self.nodes.values(), *self.convs.values(), *self.partitions.events]
        events.sort(key=lambda event: event.line)
        if not (events or self.seen or self.knows_placement):
            return []
        facts: list[Fact] = [
            Log(self.path, events, op_types=self.op_types, knows_placement=self.knows_placement, runtime="onnxruntime")
        ]
        if any(event.kind == "profile_full" for event in events):
            message = (
                f"{self.path.name} says that ONNX Runtime's profile reached its maximum number of events, "
                "so the profile is cut short. Profile fewer runs."
            )
            facts.append(Remark(self.path, Note("cut-short", message)))
        if not self.nodes and not self.knows_placement:
            message = (
                f"{self.path.name} names no node that fell back to the CPU, which proves nothing at the default "
                "log level. Set log_severity_level = 0 to list them."
            )
            facts.append(Remark(self.path, Note("quiet-log", message)))
        return facts
