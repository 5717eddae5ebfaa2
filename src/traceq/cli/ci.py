"""The commands of a CI gate: budget, baseline and check."""

import os
import sys
from pathlib import Path
from typing import Annotated

from traceq.cli import output
from traceq.cli.flags import Files, FormatFlag, file_flag, read_run, reads_a_run
from traceq.records.options import Options
from traceq.render import markdown, verdict_page
from traceq.render.json_csv import as_json
from traceq.results import SCHEMA, Check, plain


@reads_a_run
def check(
    options: Options,
    files: Files,
    budget: Annotated[Path, file_flag(help="The budget: a TOML file, or pyproject.toml.")],
    baseline: Annotated[Path | None, file_flag(help="A baseline or a trace, for max_increase.")] = None,
    junit: Annotated[Path | None, file_flag(help="Also write JUnit XML.")] = None,
    format_: FormatFlag = "table",
) -> None:
    """Judge a run by a budget. Exits 1 if it is broken, 3 if the files cannot tell.

    \b
    traceq check run.nsys-rep --budget traceq.toml --baseline baseline.json
    """
    from traceq.budget import limits

    wanted = limits.read(budget)  # first, since a trace may take minutes to read
    run = read_run(files, options)
    base = read_run([baseline], options) if baseline else None
    result = run.check(wanted, base, junit=junit)
    output.show(result, lambda: verdict_page.of_check(result), format_)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        _tell_github(result, format_)
    sys.exit(output.STATUS_OF_VERDICT[result.verdict])


def _tell_github(result: Check, format_: output.Format) -> None:
    from traceq.render import ci

    # The runner reads both streams, and another format's stdout is for a program.
    if format_ == "table":
        output.emit(ci.annotations(result))
    else:
        sys.stderr.write(ci.annotations(result))
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write("\n" + markdown.draw(verdict_page.of_check(result)))
        except OSError as error:
            output.say(f"warning: {summary}: the step summary cannot be written: {error.strerror}")


@reads_a_run
def budget(options: Options, files: Files, format_: FormatFlag = "table") -> None:
    """Print a starting budget, in TOML, from a good run.

    \b
    traceq budget run.nsys-rep > traceq.toml
    """
    run = read_run(files, options)
    text = run.budget()
    if format_ == "json":
        output.emit(as_json({"schema": SCHEMA, "budget": text, "notes": plain(run.notes)}))
    elif format_ == "markdown":
        output.emit(f"```toml\n{text}```\n")
    else:
        output.emit(text)
    output.warn(run.notes)


@reads_a_run
def baseline(
    options: Options,
    files: Files,
    target: Annotated[Path, file_flag("--output", "-o", help="The JSON file to write.")],
    format_: FormatFlag = "table",
) -> None:
    """Write a small JSON file that diff and check take in place of a trace.

    \b
    traceq baseline run.nsys-rep --onnx model.onnx -o baseline.json
    """
    run = read_run(files, options)
    run.write_baseline(target)
    output.wrote(target, run.notes, format_)
