"""The layout of diff and check."""

from collections import Counter

from traceq.common.name_folding import fold
from traceq.common.units import amount, counted, number, unit_for
from traceq.render.page import Heading, Line, Page, Table, of_columns, of_notes
from traceq.results import Change, Check, Diff, LimitResult

TONES = {
    "slower": "bad",
    "fail": "bad",
    "faster": "good",
    "same": "good",
    "pass": "good",
    "unclear": "doubt",
    "unknown": "doubt",
}
TOP_CHANGES = 15


def of_diff(diff: Diff) -> Page:
    several = [each.summary for each in diff.engines] != [diff.summary]
    page: Page = [Heading(diff.summary, TONES[diff.verdict])] if several else []
    for engine in diff.engines:
        headline, _, rest = engine.summary.partition(". ")
        page += [
            None,
            Heading((f"Engine {engine.id}: " if several else "") + headline.removesuffix("."), TONES[engine.verdict]),
        ]
        page += [Line(rest)] if rest else []
        if changes := _shortened(engine.changes):
            unit = unit_for(engine.total_ns.base or 0)
            place = {"layers": "layers", "classes": "class"}.get(engine.matched_by, "ONNX nodes")
            page += of_columns(
                {
                    f">{unit}": [number(each.new_ns - each.base_ns, unit, "+") for each in changes],
                    ">launches": [_launches(each) for each in changes],
                    "cause": ["" if each.noise else each.cause.replace("-", " ") for each in changes],
                    place: [where(each) for each in changes],
                }
            )
            page += [Line("inferred from the graph", "~")] if any(each.inferred for each in changes) else []
    return page + of_notes([note for note in diff.notes if note.code != "unclear"])


def where(change: Change) -> str:
    return " ".join(filter(None, ("~" * change.inferred, change.label, fold(change.nodes))))


def _launches(change: Change) -> str:
    return "" if change.base_launches is None else f"{change.base_launches} → {change.new_launches}"


def _shortened(changes: list[Change]) -> list[Change]:
    if len(changes) <= TOP_CHANGES + 1:
        return changes
    rest = changes[TOP_CHANGES:]
    before, after = (
        None if rest[0].base_launches is None else sum(getattr(each, name) or 0 for each in rest)
        for name in ("base_launches", "new_launches")
    )
    label = f"everything else, with {sum(not each.noise for each in rest)} smaller changes that --format csv lists"
    return [
        *changes[:TOP_CHANGES],
        Change(
            "", [], sum(each.base_ns for each in rest), sum(each.new_ns for each in rest), before, after, label, True
        ),
    ]


def of_check(check: Check) -> Page:
    counts = Counter(status(each) for each in check.limits)
    words = {"FAIL": "broken", "UNKNOWN": "not checkable", "WARN": "with a warning", "PASS": "held"}
    tally = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])
    page: Page = [
        Heading(f"{check.verdict.upper()} ({counted(len(check.limits), 'limit')}: {tally})", TONES[check.verdict])
    ]
    for result in (each for each in check.limits if each.verdict != "pass"):
        page += [
            None,
            Line(f"{title(result, check)}: {result.reason}", status(result)),
            *(Line(line, "-", 2) for line in result.culprits),
        ]
    held = [
        [amount(each.actual, each.unit), amount(each.limit, each.unit), title(each, check)]
        for each in check.limits
        if each.verdict == "pass"
    ]
    page += [None, Table([">actual", ">limit", "limits that hold"], held)] if held else []
    if any(each.culprits and each.baseline is None for each in check.limits):
        page += [
            None,
            Line("The steps listed are the largest, not those that changed: traceq diff shows those.", "Note:"),
        ]
    return page + of_notes([note for note in check.notes if note.is_warning or check.verdict == "unknown"])


def status(result: LimitResult) -> str:
    return "WARN" if result.level == "warn" and result.verdict != "pass" else result.verdict.upper()


def title(result: LimitResult, check: Check) -> str:
    return (
        f"{result.name} (engine {result.engine})"
        if result.engine is not None and any(each.engine for each in check.limits)
        else result.name
    )
