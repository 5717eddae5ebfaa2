"""The traceq command, and its one error handler."""

import gc
import io
import os
import signal
import sys
import traceback

import click

from traceq.cli import analyse, batch, capture, ci, output
from traceq.errors import TraceqError
from traceq.version import VERSION

WRONG_USE, FAULT, INTERRUPTED = 2, 4, 130

SECTIONS = {
    "Understand a run": (
        analyse.summarize,
        analyse.attribute,
        analyse.explain,
        analyse.diff,
        analyse.report,
        analyse.sql,
    ),
    "Guard it in CI": (ci.budget, ci.baseline, ci.check, batch.batch),
    "Get a trace": (capture.record, capture.trim, capture.doctor),
}


class InSections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:9}", (each.help or "").partition("\n")[0]) for each in commands])


@click.group(cls=InSections, commands=[each for commands in SECTIONS.values() for each in commands])
@click.version_option(VERSION, message="traceq %(version)s")
def app() -> None:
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
    gc.set_threshold(100_000)  # imports and readers make many objects, and few cycles
    status = run(sys.argv[1:])
    gc.freeze()  # nothing that is left needs collecting, and looking takes a tenth of a cached run
    sys.exit(status)


def run(arguments: list[str]) -> int:
    try:
        app(arguments, prog_name="traceq", standalone_mode=False, help_option_names=["-h", "--help"])
    except SystemExit as done:
        return int(done.code or 0)
    except click.ClickException as error:
        error.show()
        return WRONG_USE
    except click.Abort:
        return INTERRUPTED
    except TraceqError as error:
        output.say(f"error: {error}")
        return WRONG_USE
    except MemoryError:
        output.say(
            "error: there is not enough memory for these files. `traceq trim` on a larger machine makes a small trace"
        )
        return WRONG_USE
    except OSError as error:
        output.say(f"error: {error.filename or 'a file'}: {(error.strerror or str(error)).lower()}")
        return WRONG_USE
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt) or "Query interrupted" in str(error):
            return INTERRUPTED
        output.say(
            f"{traceback.format_exc()}This is a fault in traceq {VERSION}. Please report it, "
            "with a trace from `traceq trim`."
        )
        return FAULT
    return 0
