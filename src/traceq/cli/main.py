"""The traceq command, and its one error handler."""

import gc
import io
import os
import signal
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from traceq.cli import analyse, batch, capture, ci, headroom, latency, memory, output, show
from traceq.cli.flags import Command
from traceq.cli.output import FAULT, INTERRUPTED, WRONG_USE
from traceq.errors import TraceqError
from traceq.version import VERSION

# A command is a function listed here. Its parameters are its flags, and its docstring is its help.
SECTIONS: dict[str, list[Command]] = {
    "Understand a run": [
        analyse.summarize,
        analyse.attribute,
        analyse.explain,
        headroom.headroom,
        latency.latency,
        show.show,
        analyse.diff,
        analyse.report,
        analyse.sql,
    ],
    "Guard it in CI": [ci.budget, ci.baseline, ci.check, batch.batch],
    "Get a trace": [capture.record, capture.trim, capture.doctor],
}
PARSERS = {capture.record: capture.WithProgram}


class InSections(TyperGroup):
    """Typer groups commands only in its boxed help, which is slower to show and worse to copy from."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            rows = [(command.__name__.ljust(width), (command.__doc__ or "").partition("\n")[0]) for command in commands]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=InSections,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for section in SECTIONS.values():
    for function in section:
        app.command(cls=PARSERS.get(function))(function)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.emit(f"traceq {VERSION}\n")
        raise typer.Exit


@app.callback()
def _traceq(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Where a TensorRT or ONNX Runtime model spends its GPU time, by ONNX node, from the profiler files you have.

    \b
    Start with: traceq explain run.nsys-rep --onnx model.onnx
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that scratch files are removed
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads takes longer than a cached run's work
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps what the reader has freed
    memory.reserve_less_if_limited()
    gc.set_threshold(100_000)  # imports and readers make many objects, and few cycles
    status = run(sys.argv[1:])
    gc.freeze()  # nothing that is left needs collecting, and looking takes a tenth of a cached run
    sys.exit(status)


def run(arguments: list[str]) -> int:
    try:
        typer.main.get_command(app).main(arguments, prog_name="traceq")
    except SystemExit as done:
        if isinstance(done.__context__, typer.Abort):  # Typer exits 1, which here means a broken budget
            return INTERRUPTED
        return int(done.code or 0)
    except TraceqError as error:
        output.say(f"error: {error}")
        return WRONG_USE
    except OSError as error:
        output.say(f"error: {error.filename or 'a file'}: {(error.strerror or str(error)).lower()}")
        return WRONG_USE
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt) or "Query interrupted" in str(error):
            return INTERRUPTED
        if memory.ran_out(error):
            output.say(
                "error: there is not enough memory for these files. Raise any limit set with ulimit, "
                "or make a small trace with `traceq trim` on a larger machine"
            )
            return WRONG_USE
        output.say(
            f"{traceback.format_exc()}This is a fault in traceq {VERSION}. Please report it, "
            "with a trace from `traceq trim`."
        )
        return FAULT
    return 0
