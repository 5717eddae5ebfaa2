"""The commands of a CI gate: budget, baseline and check."""

import os
import sys
from pathlib import Path

import click

from traceq.cli import output
from traceq.cli.flags import FILES_HELP, file_flag, read_run, reads_a_run, some_files
from traceq.common.files import write_text
from traceq.errors import TraceqError
from traceq.records.options import Options
from traceq.render import markdown, verdict_page
from traceq.results import SCHEMA, Check, plain

EXIT_STATUS = {"pass": 0, "fail": 1, "unknown": 3}


@click.command(epilog=FILES_HELP)
@some_files
@file_flag("--budget", required=True, text="The budget: a TOML file, or pyproject.toml.")
@file_flag("--baseline", text="A baseline or a trace, for max_increase.")
@file_flag("--junit", text="Also write JUnit XML.")
@reads_a_run
def check(
    options: Options, files: tuple[Path, ...], budget: Path, baseline: Path | None, junit: Path | None, format_: str
) -> None:
    """Judge a run by a budget. Exits 1 if it is broken, 3 if the files cannot tell.

    \b
    traceq check run.nsys-rep --budget traceq.toml --baseline baseline.json
    """
    from traceq.budget import limits

    wanted = limits.read(budget).limits
    run, base = read_run(files, options), read_run([baseline], options) if baseline else None
    from traceq.budget import judge

    result = judge.check(wanted, run, base)
    if junit:
        from traceq.render import ci

        write_text(junit, ci.junit(result), [budget, *run.files, *(base.files if base else ())])
    output.show(result, lambda: verdict_page.of_check(result), format_)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        _tell_github(result, format_)
    sys.exit(EXIT_STATUS[result.verdict])


def _tell_github(result: Check, format_: str) -> None:
    from traceq.render import ci

    # The runner reads both streams, and another format's stdout is for a program.
    (output.emit if format_ == "table" else sys.stderr.write)(ci.annotations(result))
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write("\n" + markdown.draw(verdict_page.of_check(result)))
        except OSError as error:
            output.say(f"warning: {summary}: the step summary cannot be written: {error.strerror}")


@click.command(epilog=FILES_HELP)
@some_files
@reads_a_run
def budget(options: Options, files: tuple[Path, ...], format_: str) -> None:
    """Print a starting budget, in TOML, from a good run.

    \b
    traceq budget run.nsys-rep > traceq.toml
    """
    from traceq.budget.starter import starting_budget
    from traceq.render.json_csv import as_json

    run = read_run(files, options)
    text = starting_budget(run)
    forms = {
        "json": as_json({"schema": SCHEMA, "budget": text, "notes": plain(run.notes)}),
        "markdown": f"```toml\n{text}```\n",
    }
    output.emit(forms.get(format_, text))
    output.warn(run.notes)


@click.command(epilog=FILES_HELP)
@some_files
@file_flag("--output", "-o", "target", required=True, text="The JSON file to write.")
@reads_a_run
def baseline(options: Options, files: tuple[Path, ...], target: Path, format_: str) -> None:
    """Write a small JSON file that diff and check take in place of a trace.

    \b
    traceq baseline run.nsys-rep --onnx model.onnx -o baseline.json
    """
    from traceq.records.baseline_v1 import dumps

    run = read_run(files, options)
    if not run.engines:
        raise TraceqError("these files show no inferences or layers to write a baseline from")
    write_text(target, dumps(run.comparable()), run.files)
    output.wrote(target, run.notes, format_)
