"""The files of one run, read and sorted by what they know."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from traceq.common.files import Scratch
from traceq.errors import InputError, TraceqError
from traceq.graph import onnx_file
from traceq.graph.dataflow import Graph
from traceq.readers import detect
from traceq.records.facts import Fact, Log, ModelFile, Remark, TraceFile
from traceq.records.options import Options
from traceq.results import Note

F = TypeVar("F", bound=Fact)


@dataclass
class Inputs:
    facts: list[Fact]
    log: Log
    models: list[Graph] = field(default_factory=list)
    pinned: dict[int, Graph] = field(default_factory=dict)  # by engine
    notes: list[Note] = field(default_factory=list)

    def all(self, kind: type[F]) -> list[F]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def note(self, code: str, message: str) -> None:
        if (note := Note(code, message)) not in self.notes:
            self.notes.append(note)

    def one(self, kind: type[F], what: str) -> F | None:
        """The first fact of a kind that a run has only one of."""
        found = self.all(kind)
        for other in found[1:]:
            self.note(
                "ignored-file",
                f"{other.path.name} is not used: a run has one {what}, and {found[0].path.name} came first.",
            )
        return found[0] if found else None


def gather(paths: Sequence[Path], options: Options, scratch: Scratch) -> Inputs:
    facts: list[Fact] = []
    for path in dict.fromkeys(paths):
        options.progress(f"Reading {path.name}")
        facts += detect.read(path, scratch)
    inputs = Inputs(facts, _merged([fact for fact in facts if isinstance(fact, Log)]))
    inputs.notes += [remark.note for remark in inputs.all(Remark)]
    traces = inputs.all(TraceFile)
    if len(traces) > 1:
        raise TraceqError(
            f"a run has one trace, and {traces[0].path} and {traces[1].path} are both traces. "
            "Compare two with traceq diff, or go through many with traceq batch"
        )
    if all(isinstance(fact, ModelFile) for fact in facts):
        raise InputError(paths[0], "a model alone has no times; give a trace, a profile or a log with it")
    inputs.models += [Graph(onnx_file.read(model.local, model.path)) for model in inputs.all(ModelFile)]
    for engine, path in options.models():
        if engine is None:
            inputs.models.append(_model(path, scratch))
        else:
            inputs.pinned[engine] = _model(path, scratch)
    return inputs


def _model(path: Path, scratch: Scratch) -> Graph:
    return Graph(onnx_file.read(detect.plain_file(path, scratch), path))


def _merged(logs: list[Log]) -> Log:
    merged = Log(logs[0].path if logs else Path(), [])
    for log in logs:
        merged.events += log.events
        merged.registered |= log.registered
        merged.op_types |= log.op_types
        merged.regions |= log.regions
        merged.knows_placement |= log.knows_placement
    return merged
