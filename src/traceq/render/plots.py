"""PNG and SVG pictures, for a pull request or a slide."""

import math
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from traceq.common.units import UNITS, Sign, duration, number, unit_for
from traceq.render.attribution_page import entries
from traceq.render.json_csv import Record
from traceq.render.page import printable, shortened
from traceq.render.palette import COLOURS, FAMILIES
from traceq.render.verdict_page import where
from traceq.results import Attribution, Change, Diff, time_ns

ROWS, ENGINES, LABEL, TICKS = 14, 4, 70, 12
# Names are never mathematics, and an SVG keeps its text as text.
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@matplotlib.rc_context(STYLE)
def attribution(result: Attribution, typical: list[Record], only_cold: set[int], target: Path) -> None:
    """`only_cold` are the engines whose steps come from their warm-up."""
    engines = [engine for engine in result.engines if any(map(time_ns, engine.steps))][:ENGINES]
    figure = Figure((11, 5.5 * len(engines)), layout="constrained")
    for engine, part in zip(engines, figure.subfigures(len(engines), squeeze=False).flat, strict=True):
        rows = entries(engine, "group")
        total, launches = sum(row.ns or 0 for row in rows), [row for row in typical if row["engine"] == engine.id]
        unit, cold = unit_for(total), engine.id in only_cold
        title = f"{engine.model or f'Engine {engine.id}'}: {duration(total)}{' of GPU time' if launches else ''}"
        part.suptitle(printable(f"{title} {'in the cold warm-up' if cold else 'per inference'}"), fontsize=13)
        top, bottom = part.subfigures(2, height_ratios=[1, 4]) if launches else (None, part)
        if top:
            strip = top.subplots()
            spans = [(row["start_ns"] / UNITS[unit], row["duration_ns"] / UNITS[unit]) for row in launches]
            strip.broken_barh(
                spans, (0, 1), facecolors=[COLOURS[row["class_"]] for row in launches], edgecolor="white", linewidth=0.3
            )
            strip.set(yticks=[], xlabel=f"{'the cold warm-up' if cold else 'a typical inference'}, {unit}")
            strip.margins(0)
            strip.spines["left"].set_visible(False)
        axes, shown = bottom.subplots(), rows[:ROWS]
        _bars(
            axes,
            [row.text for row in shown],
            [row.ns or 0 for row in shown],
            [COLOURS[row.class_] for row in shown],
            unit,
            "",
        )
        used = {COLOURS[step.class_] for step in engine.steps}
        axes.legend(
            handles=[Patch(color=colour, label=name) for name, (colour, _) in FAMILIES.items() if colour in used],
            frameon=False,
            loc="lower right",
        )
    figure.savefig(target, dpi=150)


@matplotlib.rc_context(STYLE)
def diff(result: Diff, target: Path) -> None:
    engines = result.engines[:ENGINES]
    figure = Figure(
        (11, sum(1.5 + 0.3 * min(len(engine.changes), ROWS) for engine in engines) or 1), layout="constrained"
    )
    figure.suptitle(printable(result.headline.removesuffix(".")), fontsize=13)
    for place, engine in enumerate(engines, 1):
        changes = engine.changes[:ROWS]
        deltas = [change.new_ns - change.base_ns for change in changes]
        labels = [_label(change) for change in changes]
        colours = [_colour(change) for change in changes]
        _bars(
            figure.add_subplot(len(engines), 1, place),
            labels,
            deltas,
            colours,
            unit_for(engine.total_ns.base or 0),
            "+",
        )
    figure.savefig(target, dpi=150)


@matplotlib.rc_context(STYLE)
def trend(rows: list[Record], target: Path) -> None:
    files = {file: place for place, file in enumerate(dict.fromkeys(row["file"] for row in rows))}
    series: dict[str, dict[int, int]] = {}
    for row in rows:
        if measure := next((name for name in ("busy_ns", "span_ns", "layer_time_ns") if row.get(name)), None):
            name = f"{row['model'] or 'engine ' + str(row['engine'])}, {measure.removesuffix('_ns')}"
            series.setdefault(name, {})[files[row["file"]]] = row[measure]
    unit = unit_for(max((ns for points in series.values() for ns in points.values()), default=0))
    figure = Figure((10, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, points), (colour, _) in zip(series.items(), FAMILIES.values(), strict=False):
        axes.plot(
            range(len(files)),
            [points.get(place, math.nan) / UNITS[unit] for place in range(len(files))],  # a gap where there is none
            "o-",
            markersize=3,
            color=colour,
            label=printable(name),
        )
    ticks = list(files.items())[:: math.ceil(len(files) / TICKS)]
    axes.set_xticks(
        [place for _, place in ticks],
        [printable(file if len(file) <= 30 else f"…{file[-29:]}") for file, _ in ticks],
        rotation=30,
        ha="right",
    )
    axes.set_ylabel(f"median per inference, {unit}")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
    if series:
        axes.legend(frameon=False)
    figure.savefig(target, dpi=150)


def _label(change: Change) -> str:
    if change.noise:
        return where(change)
    return f"{change.cause.replace('-', ' ')}: {where(change)}"


def _colour(change: Change) -> str:
    if change.noise:
        return COLOURS["other"]
    if change.new_ns > change.base_ns:
        return COLOURS["copy"]
    return COLOURS["gemm"]


def _bars(axes: Axes, labels: list[str], values: list[int], colours: list[str], unit: str, sign: Sign) -> None:
    bars = axes.barh(range(len(values)), [value / UNITS[unit] for value in values], color=colours)
    axes.bar_label(bars, [number(value, unit, sign) for value in values], padding=3)
    axes.set_yticks(range(len(values)), [printable(shortened(label, LABEL)) for label in labels])
    axes.set_xlabel(f"{unit} per inference")
    axes.margins(x=0.08)
    axes.invert_yaxis()
