"""The verdict on two runs, and the sentence that says what their differences amount to."""

from collections import Counter
from dataclasses import replace

from traceq.common.units import counted, duration
from traceq.diff import changes, pairing
from traceq.pipeline.run_record import RunRecord
from traceq.records.engine import EngineRecord, StoredSamples
from traceq.results import Change, Diff, Engine, EngineDiff, Note, Pair, Stats

COST, SPAN = 0.02, 0.10
UNMEASURED_SPREAD = 0.05  # for a profile that gives only averages
MEASURES = {"busy": "GPU busy", "layer_time": "layer time", "host_time": "host time in nodes", "span": "span"}
BASES = {
    "names": "Without both models, steps are matched by the nodes that their names give. Add --onnx for more.",
    "layers": "Too few steps name their nodes, so they are matched by layer. Add --onnx for more.",
    "classes": "At least one run has no layer names, so steps are matched by class.",
}
CAUSES = {
    "nodes-added": "new nodes", "nodes-removed": "removed nodes",
    "fusion-lost": "lost fusions", "fusion-gained": "gained fusions",
    "overhead-added": "new copies and reformats", "overhead-removed": "removed copies and reformats",
    "other-kernel": "other kernels", "same-kernel": "the same kernels at another speed",
}  # fmt: skip


def compare(base: RunRecord, new: RunRecord) -> Diff:
    notes = [
        Note(note.code, f"{side}: {note.message}")
        for side, run in (("Base", base), ("New", new))
        for note in run.notes
        if note.is_warning
    ]
    pairs = pairing.engine_pairs(base.engines, new.engines)
    engines = [of_engines(a, b, notes) for a, b in pairs]
    verdicts = {each.verdict for each in engines}
    for index, (side, run) in enumerate((("base", base), ("new", new))):
        if alone := [str(each.engine.id) for each in run.engines if all(each is not pair[index] for pair in pairs)]:
            notes.append(
                Note("unmatched-engine", f"Engine {', '.join(alone)} of the {side} run has no like in the other.")
            )
            verdicts.add("unclear")
    verdict = next((each for each in ("slower", "unclear", "faster", "same") if each in verdicts), "unclear")
    if len(engines) == 1 and engines[0].verdict == verdict:
        summary = engines[0].summary
    elif engines:
        summary = f"{verdict.title()}: " + ", ".join(f"engine {each.id} {each.verdict}" for each in engines) + "."
    else:
        summary = (
            "Unclear: the runs have no engine in common."
            if base.engines and new.engines
            else "Unclear: at least one run shows no inferences."
        )
    return Diff(
        verdict,
        summary,
        engines,
        list(dict.fromkeys(notes)),
        headline=engines[0].headline if engines and summary == engines[0].summary else summary,
    )


def of_engines(base: EngineRecord, new: EngineRecord, notes: list[Note]) -> EngineDiff:
    a, b = base.engine, new.engine
    measure = next((each for each in _measures(base) if each in _measures(new)), None)
    if measure == "layer_time":
        base, new = (replace(each, steps=each.layers or each.steps, samples=StoredSamples()) for each in (base, new))
    old, now, like = pairing.sides(base, new)
    base, new = replace(base, steps=tuple(old.steps)), replace(new, steps=tuple(now.steps))
    by = changes.basis(base, new)
    found = changes.between(base, new, by) if measure not in (None, "span") else []
    total = Pair(sum(each.base_ns for each in found), sum(each.new_ns for each in found)) if found else Pair(None, None)
    notes += [Note("matched-by", BASES[by])] if found and by in BASES else []
    notes += pairing.other_model_warning(base, new) + (_caveats(a, b, old, now, like) if measure == "busy" else [])
    verdict, why = _verdict(a, b, old, now, measure, total), _obstacle(a, b, measure)
    if why is None and not like and verdict != "same":
        why = "the runs have different input shapes, so like cannot be compared with like"
    if why:
        verdict = "unclear"
        notes.append(Note("unclear", f"The verdict is unclear: {why}."))
    figures = {
        name: Pair(_median(getattr(a, name)), _median(getattr(b, name)))
        for name in ("busy_ns", "span_ns", "period_ns", "transfer_ns")
    }
    result = EngineDiff(
        a.id,
        b.id,
        verdict,
        "",
        by,
        measure or "none",
        Pair(a.launches, b.launches),
        Pair(a.transfers, b.transfers),
        total_ns=total,
        changes=found,
        busy_ns=figures["busy_ns"],
        span_ns=figures["span_ns"],
        period_ns=figures["period_ns"],
        transfer_ns=figures["transfer_ns"],
    )
    if measure == "busy" and like and max(len(base.variants), len(new.variants)) > 1:
        headline = Pair(changes.time_of(base.steps), changes.time_of(new.steps))
    else:
        headline = figures[f"{measure}_ns"] if measure in ("busy", "span") else total
    sentences = [
        f"Unclear: {why}." if why else "",
        _headline(result, headline, bool(why)),
        _attention(base, new),
        _gist(found) if verdict in ("slower", "faster") else "",
    ]
    first, *rest = filter(None, sentences)
    return replace(result, summary=" ".join([first, *rest]), headline=first, detail=" ".join(rest))


def _caveats(a: Engine, b: Engine, old: pairing.Side, now: pairing.Side, like: bool) -> list[Note]:
    notes = []
    if a.mode != b.mode:
        message = "One run replays a CUDA graph and the other does not, which alone moves busy by about 3%."
        notes.append(Note("other-mode", message))
    if a.threads != b.threads:
        message = f"The runs have {a.threads} and {b.threads} threads. Inferences that share the GPU slow each other."
        notes.append(Note("other-threads", message))
    before, after = (changes.time_of(side.steps) for side in (old, now))
    medians = (_median(b.busy_ns) or 0) - (_median(a.busy_ns) or 0)
    if not old.mixed and not now.mixed and abs(after - before - medians) > SPAN * before:
        means = _moved("mean busy", Pair(before, after))
        notes.append(Note("uneven", f"The verdict goes by medians, and some inferences differ far more: {means}."))
    if like and (old.mixed or now.mixed):
        message = "The runs have several variants. Each is compared with its like, in the base's proportions."
        if old.left_out or now.left_out:
            message += (
                f" Left out, having no like: {old.left_out} inferences of the base and {now.left_out} of the new run."
            )
        notes.append(Note("variants", message))
    return notes


def _measures(record: EngineRecord) -> list[str]:
    engine = record.engine
    has = {
        "busy": engine.busy_ns,
        "layer_time": engine.layer_time_ns is not None,
        "host_time": engine.mode is None and engine.host_ns,
        "span": engine.span_ns,
    }
    return [measure for measure, present in has.items() if present]


def _obstacle(a: Engine, b: Engine, measure: str | None) -> str | None:
    if measure is None:
        return "the two runs have no kind of time in common"
    if a.gpu and b.gpu and a.gpu != b.gpu:
        return f"the runs are from different GPUs, {a.gpu} and {b.gpu}"
    if a.steady == 0 or b.steady == 0:
        return "a run has only its warm-up to go by"
    if measure == "span" and a.mode != b.mode:
        return "only the spans can be compared, and the runs were not traced in the same way"
    return None


def _verdict(a: Engine, b: Engine, old: pairing.Side, now: pairing.Side, measure: str | None, total: Pair) -> str:
    before, after, spread = old.cost_ns, now.cost_ns, max(old.spread_ns, now.spread_ns)
    if measure == "layer_time":
        before, after, spread = total.base, total.new, UNMEASURED_SPREAD * (total.base or 0)
    elif measure == "span":
        before, after = _median(a.span_ns), _median(b.span_ns)
        spread = UNMEASURED_SPREAD * (before or 0)
    if before is None or after is None:
        return "unclear"
    rises = [after - before] if abs(after - before) > max(COST * before, spread) else []
    if not rises and measure == "busy" and not old.mixed and not now.mixed:
        rises = _busy_rise(a.busy_ns, b.busy_ns, COST * before)  # the transfers' jitter must not hide it
    if measure == "busy" and old.span_ns and now.span_ns and not (a.launch_bound or b.launch_bound):
        rises += [now.span_ns - old.span_ns] if abs(now.span_ns - old.span_ns) >= SPAN * old.span_ns else []
    return "same" if not rises else "slower" if max(rises) > 0 else "faster"


def _busy_rise(before: Stats | None, after: Stats | None, floor: float) -> list[float]:
    if not before or not after:
        return []
    spread = max(2 * ((each.p90 or each.max or 0) - (each.median or 0)) for each in (before, after))
    rise = (after.median or 0) - (before.median or 0)
    return [rise] if abs(rise) > max(floor, spread) else []


def _median(stats: Stats | None) -> int | None:
    return stats.median if stats else None


def _moved(title: str, pair: Pair) -> str:
    share = (
        f" ({pair.new / pair.base - 1:+.{int(abs(pair.new / pair.base - 1) < 0.1)}%})"
        if pair.base and pair.new is not None
        else ""
    )
    return f"{title} {duration(pair.base)} → {duration(pair.new)}{share}"


def _headline(diff: EngineDiff, main: Pair, unclear: bool) -> str:
    if diff.measure not in MEASURES:
        return ""
    parts = [_moved(MEASURES[diff.measure], main)]
    if diff.launches.base != diff.launches.new and None not in (diff.launches.base, diff.launches.new):
        parts.append(f"launches {diff.launches.base} → {diff.launches.new}")
    if diff.measure == "busy":
        moved = abs((diff.transfer_ns.new or 0) - (diff.transfer_ns.base or 0))
        if diff.transfers.base != diff.transfers.new:
            parts.append(f"transfers {diff.transfers.base} → {diff.transfers.new}")
        if moved > COST * (main.base or 0):
            parts.append(_moved("transfer time", diff.transfer_ns))
        if diff.verdict != "same" and abs((main.new or 0) - (main.base or 0)) <= COST * (main.base or 0):
            parts.append(_moved("span", diff.span_ns))
    text = ", ".join(parts)
    return _sentence(text) if unclear else f"{diff.verdict.title()}: {text}."


def _attention(base: EngineRecord, new: EngineRecord) -> str:
    before, after = (
        sum(step.work.class_ == "attention" and step.timing.typical for step in each.steps) for each in (base, new)
    )
    softmaxes = [
        sum(step.work.class_ == "softmax" and step.timing.typical for step in each.steps) for each in (base, new)
    ]
    blocks = min(abs(after - before), abs(softmaxes[1] - softmaxes[0]))
    return (
        f"Attention is {'now' if after > before else 'no longer'} fused in {counted(blocks, 'block')}."
        if blocks
        else ""
    )


def _gist(found: list[Change]) -> str:
    by_cause: Counter[str] = Counter()
    for change in found:
        if not change.noise:
            by_cause["round trips to the CPU" if change.round_trip else CAUSES[change.cause]] += (
                change.new_ns - change.base_ns
            )
    parts = [
        f"{cause} {'add' if ns > 0 else 'save'} {duration(abs(ns))}"
        for cause, ns in sorted(by_cause.items(), key=lambda each: -abs(each[1]))[:4]
    ]
    return _sentence(", ".join(parts)) if parts else ""


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
