"""One self-contained page. Its data is JSON, and its script only ever sets text, so no name becomes markup."""

import base64
import hashlib
import json
import math
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from string import Template
from typing import Any

from traceq.common import modules
from traceq.common.kernel_names import short
from traceq.render.attribution_page import described
from traceq.render.json_csv import Record
from traceq.render.page import printable
from traceq.render.palette import COLOURS, FAMILIES
from traceq.render.sources import SourceNames
from traceq.render.verdict_page import where
from traceq.results import Attribution, Diff, EngineAttribution, Step, Summary, plain, time_ns

ASSETS = Path(__file__).parent / "assets"
POINTS = 1500  # of the latency chart


def run_data(
    title: str, summary: Summary, attribution: Attribution, typical: list[Record], latencies: list[Record]
) -> Record:
    engines = []
    for engine, attributed in zip(summary.engines, attribution.engines, strict=True):
        launches = [
            [row[key] for key in ("place", "stream", "start_ns", "duration_ns")]
            for row in typical
            if row["engine"] == engine.id
        ]
        points = [
            [row[key] for key in ("ordinal", "busy_ns", "span_ns", "steady")]
            for row in latencies
            if row["engine"] == engine.id
        ]
        engines.append(
            {
                **plain(engine),
                "coverage": plain(attributed.coverage),
                **_steps(attributed),
                "timeline": launches,
                "latency": _thinned(points),
            }
        )
    kernels = [{**plain(kernel), "name": short(kernel.name)} for kernel in summary.by_kernel[:30]]
    return {
        "title": title,
        "engines": engines,
        "findings": plain(summary.findings),
        "notes": plain(summary.notes),
        "kernels": kernels,
    }


def page(runs: list[Record], diff: Diff | None = None) -> str:
    data: Record = {
        "runs": runs,
        "colours": COLOURS,
        "legend": {name: colour for name, (colour, _) in FAMILIES.items()},
        "diff": None,
    }
    if diff:
        data["diff"] = plain(diff) | {"headline": diff.headline, "detail": diff.summary[len(diff.headline) :].strip()}
        for engine, shown in zip(diff.engines, data["diff"]["engines"], strict=True):
            for change, row in zip(engine.changes, shown["changes"], strict=True):
                row["where"] = where(change)
    style, script = ((ASSETS / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    return Template((ASSETS / "report.html").read_text(encoding="utf-8")).substitute(
        style=style,
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _steps(engine: EngineAttribution) -> Record:
    files = SourceNames(source for step in engine.steps for source in step.sources)
    steps, members = [], defaultdict(list)
    for place, step in enumerate(engine.steps):
        label = printable(_label(step, engine))
        kernel = short(step.name) if step.kind == "kernel" else step.name
        steps.append(
            {
                "label": label,
                "kernel": printable(kernel),
                "name": printable(step.name),
                "class": step.class_,
                "ns": time_ns(step),
                "precision": step.precision,
                "ncu": plain(step.ncu),
            }
        )
        members[step.role, label, tuple(step.nodes or step.serves)].append(place)
    groups = []
    for (role, _, nodes), places in members.items():
        first = engine.steps[places[0]]
        groups.append(
            {
                "steps": places,
                "role": role,
                "nodes": nodes,
                "path": [printable(level.lstrip("./")) for level in modules.levels(first.module or "")],
                "operators": printable(
                    ", ".join(dict.fromkeys(name.rpartition("/")[2] for name in engine.shown(nodes)))
                ),
                "source": printable(files.brief(first.sources)),
            }
        )
    return {"steps": steps, "groups": groups}


def _label(step: Step, engine: EngineAttribution) -> str:
    label = described(engine, step.nodes, [] if step.nodes else step.serves, bool(step.inferred))
    return label or step.myelin_op or step.layer or short(step.name)


def _thinned(points: list[list[Any]]) -> list[list[Any]]:
    """Keeps the slowest and the fastest of each stretch, so that no spike is lost."""
    size = math.ceil(2 * len(points) / POINTS)
    if size <= 2:
        return points
    ordinal, span_ns = itemgetter(0), itemgetter(2)
    kept = []
    for start in range(0, len(points), size):
        stretch = points[start : start + size]
        kept += sorted([min(stretch, key=span_ns), max(stretch, key=span_ns)], key=ordinal)
    return kept
