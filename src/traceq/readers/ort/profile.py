"""ONNX Runtime's profile JSON. Its times are microseconds, and a node's time is the host's, whatever its name says."""

from pathlib import Path

from traceq.errors import InputError
from traceq.readers.text import json_text
from traceq.readers.text.lines import cut_short
from traceq.readers.text.numbers import nanoseconds
from traceq.records.facts import Fact, OrtEvent, OrtProfile

SUFFIX = "_kernel_time"


def read(path: Path, text: str, start: int) -> list[Fact]:
    records, complete = json_text.records(path, text, start)
    profile = OrtProfile(path, 0, [], [], [])
    for record in records:
        began, duration = json_text.number(record, "ts"), json_text.number(record, "dur")
        category, name, args = record.get("cat"), str(record.get("name")), record.get("args")
        if began is None or duration is None or began < 0:
            continue
        args = args if isinstance(args, dict) else {}
        thread = int(json_text.number(record, "tid") or 0) & 0xFFFFFF
        times = nanoseconds(path, began * 1000), nanoseconds(path, (began + duration) * 1000)
        if category == "Session" and name == "model_run":
            profile.runs.append(OrtEvent(name, thread, *times))
        elif category == "Node" and name.endswith(SUFFIX):
            op_type, provider = str(args.get("op_name", "")), str(args.get("provider", ""))
            profile.nodes.append(OrtEvent(name.removesuffix(SUFFIX), thread, *times, op_type, provider))
            profile.pid = int(json_text.number(record, "pid") or 0) & 0xFFFFFF
        elif category == "Kernel":
            parent = str(args.get("parent_name", ""))
            node = parent.removesuffix(SUFFIX) if parent.endswith(SUFFIX) else ""
            profile.kernels.append(OrtEvent(name, 0, *times, node))
    if not profile.nodes:
        raise InputError(path, "the profile holds no ONNX Runtime nodes; end profiling after at least one run")
    if not profile.runs:  # a run is written after its nodes, so a file cut within the first has none
        first, last = min(node.start for node in profile.nodes), max(node.end for node in profile.nodes)
        profile.runs.append(OrtEvent("model_run", profile.nodes[0].thread, first, last))
        complete = False
    for events in (profile.runs, profile.nodes, profile.kernels):
        events.sort(key=lambda event: event.start)
    return [profile] if complete else [profile, cut_short(path, f"after {len(profile.runs)} runs")]
