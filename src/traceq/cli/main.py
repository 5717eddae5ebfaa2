"""The traceq command, and its one error handler."""

import io
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from traceq.cli import fleet, gates, output, questions, traces
from traceq.errors import TraceqError
from traceq.version import VERSION

WRONG_USE, FAULT, INTERRUPTED = 2, 4, 130

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]})
for panel, commands in {
    "Understand a run": (questions.summarize, questions.attribute, questions.explain, questions.diff, questions.report, questions.sql),
    "Guard it in CI": (gates.budget, gates.baseline, gates.check, fleet.batch),
    "Get a trace": (traces.trim, traces.doctor),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command(rich_help_panel="Get a trace", cls=traces.WithProgram, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(traces.record)


def _version(wanted: bool) -> None:
    if wanted:
        output.emit(f"traceq {VERSION}\n")
        raise typer.Exit


@app.callback()
def _traceq(version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False) -> None:
    """Where a TensorRT or ONNX Runtime model spends its GPU time, by ONNX node, from the profiler files you have.

    Start with: traceq explain run.nsys-rep --onnx model.onnx
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that scratch files are removed
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads takes longer than a cached run's work
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    try:
        app(arguments, prog_name="traceq")
    except SystemExit as done:
        return int(done.code or 0)
    except TraceqError as error:
        output.say(f"error: {error}")
        return WRONG_USE
    except MemoryError:
        output.say("error: there is not enough memory for these files. `traceq trim` on a larger machine makes a small trace")
        return WRONG_USE
    except OSError as error:
        output.say(f"error: {error.filename or 'a file'}: {(error.strerror or str(error)).lower()}")
        return WRONG_USE
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt) or "Query interrupted" in str(error):
            return INTERRUPTED
        output.say(f"{traceback.format_exc()}This is a fault in traceq {VERSION}. Please report it, with a trace from `traceq trim`.")
        return FAULT
    return 0
