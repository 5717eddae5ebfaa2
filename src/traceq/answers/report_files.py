"""Gathers what each kind of report file needs from a run, and hands it to that format's renderer."""

from collections.abc import Iterator
from pathlib import Path

from traceq.answers import summary as answers
from traceq.common.files import Scratch, replacing
from traceq.errors import InputError, TraceqError
from traceq.pipeline.build import Analysis
from traceq.readers import detect
from traceq.render import html
from traceq.render.json_csv import Record
from traceq.results import Diff, time_ns

PICTURES = (".png", ".svg")
OF_RUN = (".html", *PICTURES, ".perfetto.json", ".onnx")
OF_DIFF = (".html", *PICTURES)


def format_of(target: Path, formats: tuple[str, ...]) -> str:
    for suffix in formats:
        if target.name.lower().endswith(suffix):
            return suffix
    raise InputError(
        target, f"the output's name says its format, and must end in {', '.join(formats[:-1])} or {formats[-1]}"
    )


def write(run: Analysis, target: Path) -> None:
    kind = format_of(target, OF_RUN)
    with replacing(target, run.files) as partial:
        if kind == ".html":
            partial.write_text(html.page([_data(run)]), encoding="utf-8")
        elif kind in PICTURES:
            _picture(run, partial)
        elif kind == ".onnx":
            _model(run, partial)
        else:
            _perfetto(run, partial)


def write_diff(diff: Diff, base: Analysis, new: Analysis, target: Path) -> None:
    with replacing(target, base.files + new.files) as partial:
        if format_of(target, OF_DIFF) == ".html":
            partial.write_text(html.page([_data(base), _data(new)], diff), encoding="utf-8")
        else:
            from traceq.render import plots

            plots.diff(diff, partial)


def _typical(run: Analysis) -> list[Record]:
    """The launches of a typical inference, each with its step's place and class."""
    steps = {
        (step.engine, step.step): (place, step.class_) for each in run.engines for place, step in enumerate(each.steps)
    }
    rows = run.session.rows("typical_inference") if run.timeline else []
    return [
        {**row, "place": found[0], "class_": found[1]}
        for row in rows
        if (found := steps.get((row["engine"], row["step"])))
    ]


def _data(run: Analysis) -> Record:
    latencies = run.session.rows("latencies") if run.timeline else []
    return html.run_data(
        run.files[0].name, answers.summary(run), answers.attribution(run, "group"), _typical(run), latencies
    )


def _picture(run: Analysis, target: Path) -> None:
    from traceq.render import plots

    if not any(time_ns(step) for each in run.engines for step in each.steps):
        raise TraceqError("these files have no times by step to draw; give a trace or a profile")
    cold = {each.engine.id for each in run.engines if each.engine.mode == "graph" or each.engine.steady == 0}
    plots.attribution(answers.attribution(run, "group"), _typical(run), cold, target)


def _model(run: Analysis, target: Path) -> None:
    from traceq.render import netron

    modelled = [each for each in run.engines if each.engine.model]
    files = [path for path in run.models if len(modelled) == 1 and path.name == modelled[0].engine.model]
    if not files:
        raise TraceqError(
            "a .onnx report needs one engine and its model: give --onnx, and --engine if there are several"
        )
    with Scratch() as scratch:
        netron.write(detect.plain_file(files[0], scratch), list(modelled[0].steps), target)


def _perfetto(run: Analysis, target: Path) -> None:
    from traceq.db import query_files
    from traceq.render import perfetto

    def records(query: str) -> Iterator[Record]:
        for batch in run.session.query(query).to_batches(10_000):
            yield from batch.to_pylist()

    if run.timeline is None:
        raise TraceqError("a Perfetto timeline needs a trace, and none of the files is one")
    with target.open("w", encoding="utf-8") as file:
        perfetto.write(file, records("FROM inferences ORDER BY start_ns"), records(query_files.read("timeline").sql))
