"""What TensorRT's builder says: the copies and reformats it made, where its time went, and why it failed."""

import re
from dataclasses import replace
from pathlib import Path

from traceq.readers.tensorrt import placement
from traceq.readers.tensorrt.layer_json import onnx_nodes
from traceq.readers.text.numbers import Numbers, ungroup
from traceq.records.facts import Fact, Log
from traceq.results import LogEvent

REGISTERING, PARSING = "Registering layer: ", "Parsing node: "
TIMED = re.compile(r"\) profiling completed in ([0-9][0-9., ]{0,30}(?:e-\d\d)?) seconds")
BUILT = re.compile(r"Engine (?:built|generation completed) in ([0-9][0-9., ]{0,30}) sec")
REQUESTED = re.compile(r"requested size of ([0-9][0-9., ]{0,24}) ")
PARSE_ERROR = re.compile(r"While parsing node number \d{1,9} \[(\w{1,200}) -> |Invalid Node - ")
NO_IMPLEMENTATION = "Could not find any implementation for node "
CAUSES = ("NVRTC", "MyelinCheckException", "out of memory", "OutOfMemory", "Assertion", "insufficient memory")
PRECISIONS = {"Float": "FP32", "Half": "FP16", "Int8": "INT8", "BFloat16": "BF16"}
MAX_ERRORS = 20
MAX_ATTEMPTS = 200  # lines kept of one layer's failed timings
ERROR_TAIL = 80  # errors that end in this many of the same characters are one error
QUOTED = 400  # characters of a line that are kept as evidence


class Build:
    def __init__(self, path: Path) -> None:
        self.log = Log(path, [])
        self.numbers = Numbers(path, ["0.5"])  # the builder writes C++'s six digits, which never need grouping
        self.totals: dict[tuple[str, str], LogEvent] = {}
        self.failed: dict[str, list[LogEvent]] = {}  # by layer: the timings that found no tactic, with their causes
        self.causes: list[LogEvent] = []
        self.layer = self.precision = ""
        self.call = ""  # the function call that the parser entered last
        self.inner_ops: dict[str, str] = {}
        self.errors: dict[str, LogEvent] = {}
        self.placement = placement.Placement(self.log.events)
        self.handlers = {
            **self.placement.handlers,
            "Function stack: [": self._entered,
            "ForeignNode {": self._region,
            "Generating copy for ": self._concat_copy,
            "Replacing slice ": self._slice_copy,
            "Adding reformat layer: ": self._reformat,
            "*************** Autotuning format combination: ": self._format,
            "--------------- Timing Runner: ": self._runner,
            "Skipping tactic ": self._skipped,
            "(Sparsity) ": self._sparsity,
            "(foreignNode) (Sparsity) ": self._sparsity,
            " (foreignNode) (Sparsity) ": self._sparsity,
            "Engine built in ": self._built,
            "Engine generation completed in ": self._built,
        }
        self.openings = (REGISTERING, PARSING, *self.handlers)

    def feed(self, number: int, level: str, message: str) -> None:
        if level in ("W", "") and placement.MARKER in message:
            self.placement.warning(LogEvent("", number, text=message[:QUOTED].strip()), message)

        if message.startswith(REGISTERING):  # these two come for every node, and need no event
            self._registered(message.removeprefix(REGISTERING).rstrip())
        elif message.startswith(PARSING):
            self._parsed(message.removeprefix(PARSING).rstrip())
        elif message.startswith(self.openings):
            opening = next(opening for opening in self.openings if message.startswith(opening))
            self.handlers[opening](
                LogEvent("", number, text=message[:QUOTED].rstrip()), message[len(opening) :].rstrip()
            )
        elif "Fastest Tactic: " in message:
            self._timed(number, message.rstrip())
        elif level in ("E", "F") or (not level and message.startswith(("Error", "In node", "[6] "))):
            self._error(number, message.strip())
        elif level != "V" and self.layer and any(cause in message for cause in CAUSES):
            self._cause(LogEvent("cause", number, text=message[:QUOTED].strip()))

    def _add(self, event: LogEvent, kind: str, subject: str, detail: str = "", amount: int | None = None) -> None:
        self.log.events.append(replace(event, kind=kind, subject=subject, detail=detail, amount=amount))

    def _accumulate(self, event: LogEvent, amount: int) -> None:
        """Layers are timed thousands of times: keep a sum for each, and its first line."""
        earlier = self.totals.get((event.kind, event.subject), event)
        self.totals[event.kind, event.subject] = replace(earlier, amount=(earlier.amount or 0) + amount)

    def _registered(self, rest: str) -> None:
        layer, found, node = rest.partition(" for ONNX node: ")
        if found and node:
            self.log.registered[layer] = node

    def _parsed(self, rest: str) -> None:
        node, found, op_type = rest.removesuffix("]").rpartition(" [")
        if found and node:
            self.log.op_types[node] = op_type
            if self.call:
                self.inner_ops.setdefault(f"{self.call}/{node}", op_type)

    def _entered(self, event: LogEvent, rest: str) -> None:
        self.call = "/".join(call.rpartition(" (")[0] for call in _split_outside_brackets(rest.removesuffix("]")))

    def _region(self, event: LogEvent, rest: str) -> None:
        name, found, metadata = rest.partition("} metadata: ")
        if found:
            nodes = self.log.regions[f"{{{name}}}"] = onnx_nodes(metadata)
            # The log does not say where a call ends, so only Metadata shows which nodes were within it.
            self.log.op_types.update({node: self.inner_ops[node] for node in nodes if node in self.inner_ops})

    def _concat_copy(self, event: LogEvent, rest: str) -> None:
        tensors, _, reason = rest.partition(" because ")
        self._add(event, "concat_copy", tensors.partition(" to ")[0], reason.removesuffix("."))

    def _slice_copy(self, event: LogEvent, rest: str) -> None:
        node, _, tensors = rest.partition(" with copy ")
        self._add(event, "slice_copy", node, tensors)

    def _reformat(self, event: LogEvent, rest: str) -> None:
        before, _, formats = rest.rpartition(") from ")
        source, _, target = formats.partition(" to ")
        self._add(event, "reformat", _without_brackets(before).removeprefix("Reformatted "), f"{source} → {target}")

    def _format(self, event: LogEvent, rest: str) -> None:
        kind = rest.strip(" ->").partition("(")[0]
        self.precision = PRECISIONS.get(kind, kind[:20])

    def _runner(self, event: LogEvent, rest: str) -> None:
        self.layer, self.causes = rest.rpartition(" (")[0], []
        if self.layer.startswith("{ForeignNode["):
            self._accumulate(replace(event, kind="foreign_node", subject=self.layer), 1)

    def _skipped(self, event: LogEvent, rest: str) -> None:
        self._accumulate(replace(event, kind="skipped_tactics", subject=self.layer), 1)
        requested = REQUESTED.search(ungroup(rest))
        self._cause(replace(event, kind="cause", amount=self.numbers.count(requested[1]) if requested else None))

    def _cause(self, event: LogEvent) -> None:
        if len(self.causes) < MAX_ERRORS:
            self.causes.append(replace(event, subject=self.layer, detail=self.precision))

    def _timed(self, number: int, message: str) -> None:
        timed = TIMED.search(message)
        took = self._seconds(timed[1]) if timed else None
        layer = message[: timed.start()].rpartition(" (")[0] if timed else self.layer
        event = LogEvent("layer_time", number, layer, text=message[:QUOTED])
        if took is not None:
            self._accumulate(event, took)
        if message.endswith("Time: inf"):
            attempts = self.failed.setdefault(layer, [])
            if len(attempts) < MAX_ATTEMPTS:
                attempts += [*self.causes, replace(event, kind="attempt", detail=self.precision, amount=took)]
        self.causes = []

    def _seconds(self, cell: str) -> int | None:
        both = "," in cell and "." in cell
        return self.numbers.time(cell if both else cell.replace(",", "."), "s")

    def _built(self, event: LogEvent, rest: str) -> None:
        if match := BUILT.match(ungroup(event.text)):
            self.totals["build_time", ""] = replace(event, kind="build_time", amount=self._seconds(match[1]))

    def _sparsity(self, event: LogEvent, rest: str) -> None:
        title, _, layers = rest.partition(": ")
        kind = "sparse_eligible" if "eligible" in title else "sparse_picked"
        for layer in _split_outside_brackets(layers):
            self._add(event, kind, layer)

    def _error(self, number: int, message: str) -> None:
        event = LogEvent("error", number, text=message[:QUOTED])
        if NO_IMPLEMENTATION in message:
            layer = message.partition(NO_IMPLEMENTATION)[2].partition(" due to insufficient")[0]
            layer = layer.removesuffix(".)").removesuffix(".")
            self.errors.setdefault(layer, replace(event, kind="failure", subject=layer))
        elif match := PARSE_ERROR.search(message):
            earlier = self.errors.get("parse", replace(event, kind="parse_failure"))
            if match[1]:
                self.errors["parse"] = replace(earlier, detail=match[1])
            else:
                self.errors["parse"] = replace(earlier, subject=message[match.end() :])
        elif "failed" in message.lower() and "Error" not in message:
            self.errors.setdefault("gave_up", replace(event, kind="gave_up"))
        elif (
            len(self.errors) < MAX_ERRORS
            and "--- " not in message
            and not message.partition(": ")[2].startswith("input")
        ):
            self._cause(replace(event, kind="cause"))
            self.errors.setdefault(message[-ERROR_TAIL:], event)

    def finish(self) -> list[Fact]:
        events = self.log.events + list(self.totals.values()) + list(self.errors.values())
        for failure in (event for event in self.errors.values() if event.kind == "failure"):
            events += self.failed.get(failure.subject, [])
            events += [cause for cause in self.causes if cause.subject == failure.subject]
        if not (events or self.log.registered or self.log.op_types):
            return []
        return [replace(self.log, events=sorted(events, key=lambda event: (event.line, event.kind)))]


def _without_brackets(text: str) -> str:
    """Drop a trailing ` (tensor`, whose name may hold brackets of its own."""
    depth = 1
    for index in range(len(text) - 1, 0, -1):
        depth += {")": 1, "(": -1}.get(text[index], 0)
        if depth == 0:
            return text[: index - 1]
    return text


def _split_outside_brackets(text: str) -> list[str]:
    names: list[list[str]] = []
    depth = 0
    for part in text.split(", "):
        if depth <= 0:
            names.append([])
        names[-1].append(part)
        depth += part.count("(") - part.count(")")
    return [name for parts in names if (name := ", ".join(parts).strip())]
