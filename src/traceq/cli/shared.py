"""The arguments and flags that every command which reads a run has."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from traceq.analysis.options import Options
from traceq.cli import output
from traceq.cli.output import Format
from traceq.errors import TraceqError

if TYPE_CHECKING:
    from traceq.analysis.analyse import Analysis

FILES_HELP = "A trace and any logs, profiles or layer info of the same run; a folder of them; or - for standard input."
Files = Annotated[list[Path], Argument(metavar="FILE...", help=FILES_HELP, readable=False)]
AnyFiles = Annotated[list[Path] | None, Argument(metavar="[FILE]...", help=f"{FILES_HELP} By default, the newest trace here.", readable=False)]
AsFormat = Annotated[Format, Option("--format", metavar="FORMAT", help="table, json, csv or markdown.")]


def _flag(*names: str, metavar: str | None, text: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Reading a run", readable=False)


def _options(
    *,
    onnx: Annotated[list[str] | None, _flag(metavar="MODEL", text="The ONNX model. Repeat it for several engines; 1=FILE gives engine 1 its own.")] = None,
    range_: Annotated[str | None, _flag("--range", metavar="GLOB", text="Make each matching NVTX range an inference, as in 'request *'.")] = None,
    warmup: Annotated[str, _flag(metavar="N|TIME", text="Inferences to leave out on each thread, or a time such as 200ms.")] = "1",
    engine: Annotated[str | None, _flag(metavar="ID|MODEL", text="Only this engine, by its number or its model's name.")] = None,
    rules: Annotated[Path | None, _flag(metavar="FILE", text="A TOML file of your own kernel classes.")] = None,
    labels_from: Annotated[Path | None, _flag(metavar="TRACE", text="Take layer names from another trace of the engine.")] = None,
    no_cache: Annotated[bool, _flag("--no-cache", metavar=None, text="Neither read nor write the cache.")] = False,
) -> Options:
    return Options(tuple(onnx or ()), range_, warmup, engine, rules, labels_from, not no_cache)


def reads_a_run(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command the flags above, and passes them to it as its first parameter."""
    shared = inspect.signature(_options).parameters
    parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        command(_options(**{name: given.pop(name) for name in shared}), **given)

    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def read_run(files: list[Path] | None, options: Options) -> "Analysis":
    from traceq.analysis.analyse import analyse
    from traceq.readers.detect import newest_trace

    if not files:
        if (newest := newest_trace(Path())) is None:
            raise TraceqError("there is no trace in this folder. Name a file, or make one with `traceq record -- ./app`")
        output.say(f"Using {newest}, the newest trace here.")
        files = [newest]
    with output.progress() as doing:
        return analyse(files, replace(options, progress=doing))
