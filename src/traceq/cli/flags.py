"""The arguments and flags that every command which reads a run has."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from traceq.cli import output
from traceq.errors import TraceqError
from traceq.records.options import Options

if TYPE_CHECKING:
    from traceq.pipeline.build import Analysis

Command = Callable[..., Any]
PATH = click.Path(path_type=Path, readable=False)  # the readers' own errors say more
FILES_HELP = (
    "FILES are a trace and any logs, profiles or layer info of the same run; a folder of them; or - for standard input."
)
ANY_FILES_HELP = f"{FILES_HELP} Without them, the newest trace in this folder is used."

some_files = click.argument("files", nargs=-1, required=True, type=PATH)
any_files = click.argument("files", nargs=-1, type=PATH)
with_format = click.option(
    "--format",
    "format_",
    type=click.Choice(output.FORMATS),
    default="table",
    metavar="FORMAT",
    help="table, json, csv or markdown.",
)
RUN_FLAGS = (
    click.option(
        "--onnx",
        multiple=True,
        metavar="MODEL",
        help="The ONNX model. Repeat it for several engines; 1=FILE gives engine 1 its own.",
    ),
    click.option("--range", metavar="GLOB", help="Make each matching NVTX range an inference, as in 'request *'."),
    click.option(
        "--warmup",
        default="1",
        metavar="N|TIME",
        help="Inferences to leave out on each thread (1), or a time such as 200ms.",
    ),
    click.option("--engine", metavar="ID|MODEL", help="Only this engine, by its number or its model's name."),
    click.option("--rules", type=PATH, metavar="FILE", help="A TOML file of your own kernel classes."),
    click.option(
        "--labels-from", type=PATH, metavar="TRACE", help="Take layer names from another trace of the engine."
    ),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
    with_format,
)


def file_flag(*names: str, text: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, type=PATH, metavar="FILE", help=text, **settings)


def reads_a_run(command: Command) -> Command:
    """Gives the command the flags above, and passes them to it as Options."""

    @functools.wraps(command)
    def with_options(no_cache: bool, **given: Any) -> None:
        flags = {name: given.pop(name) for name in ("onnx", "range", "warmup", "engine", "rules", "labels_from")}
        command(Options(**flags, cache=not no_cache), **given)

    decorated: Command = with_options
    for flag in reversed(RUN_FLAGS):
        decorated = flag(decorated)
    return decorated


def read_run(files: Sequence[Path], options: Options) -> "Analysis":
    """Call it before importing the rest of traceq, which then loads while DuckDB starts."""
    from traceq.db.session import Session

    opening = Session.in_background(options.threads)
    from traceq.pipeline.build import analyse
    from traceq.readers.detect import newest_trace

    if not files:
        if (newest := newest_trace(Path())) is None:
            raise TraceqError(
                "there is no trace in this folder. Name a file, or make one with `traceq record -- ./app`"
            )
        output.say(f"Using {newest}, the newest trace here.")
        files = [newest]
    with output.progress() as doing:
        return analyse(files, replace(options, progress=doing), opening)
