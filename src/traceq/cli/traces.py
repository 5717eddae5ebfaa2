"""The commands that make traces, and the one that says whether they can be made and read."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option
from typer.core import TyperCommand

from traceq import units
from traceq.analysis.options import Options
from traceq.cli import output
from traceq.cli.output import Format
from traceq.cli.shared import AsFormat, read_run, reads_a_run
from traceq.errors import TraceqError
from traceq.render import summary_page
from traceq.version import VERSION


class WithProgram(TyperCommand):
    """Keeps what follows -- apart from the flags before it, which the parser would run together."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["program"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS] [NSYS FLAGS] -- COMMAND..."]


@reads_a_run
def record(
    options: Options,
    context: Context,
    name: Annotated[Path, Option("--output", "-o", metavar="NAME", help="Write NAME.nsys-rep.")] = Path("run"),
    force: Annotated[bool, Option("--force", help="Overwrite a trace of that name.")] = False,
    format_: AsFormat = Format.table,
) -> None:
    """Run a program under nsys with the flags that traceq needs, and summarize it.

    Flags that traceq does not know go to nsys profile.

    traceq record -o run --duration=10 -- trtexec --loadEngine=model.plan
    """
    from traceq import answers
    from traceq.nsight import record as recorder

    if not (program := context.meta["program"]):
        raise TraceqError("put the program after --, as in `traceq record -- ./app`")
    done = recorder.record(program, context.args, name, force, format_ is not Format.table)
    output.say(f"Wrote {done.trace}")
    if done.advice:
        output.say(f"{done.advice}.")
    else:
        result = answers.summary(read_run([done.trace], options))
        output.show(result, lambda: summary_page.of_summary(result), format_)
    if done.status:
        output.say(f"error: {program[0]} failed, with exit status {done.status}. The trace holds what ran until then.")
        raise Exit(2)


@reads_a_run
def trim(
    options: Options,
    file: Annotated[Path, Argument(metavar="FILE", help="A trace of Nsight Systems.", readable=False)],
    target: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The SQLite file to write.")],
    inferences: Annotated[int, Option("--inferences", "-n", min=1, metavar="N", help="How many of each engine to keep.")] = 10,
    format_: AsFormat = Format.table,
) -> None:
    """Write a small export to share, without environment, command line or host.

    traceq trim run.nsys-rep -o small.sqlite
    """
    from traceq import trim as trimming

    with output.progress() as doing:
        kept = trimming.trim(file, target, inferences, replace(options, progress=doing))
    output.wrote(target, [], format_, f"{units.counted(kept, 'inference')}; kernel, layer and NVTX range names are kept")


def doctor(format_: AsFormat = Format.table) -> None:
    """Show the Nsight programs found, their versions, and the cache."""
    from traceq import cache
    from traceq.nsight import programs

    rows = [{"item": "traceq", "version": VERSION, "detail": str(Path(__file__).parent.parent)}]
    for name, use in (("nsys", ".nsys-rep files and traceq record"), ("ncu", ".ncu-rep files")):
        try:
            found, problem = programs.installed(name), f"not found; only {use} need it. {programs.HOW_TO_GET[name]}"
        except TraceqError as error:
            found, problem = [], str(error)
        rows += [{"item": name, "version": each.release, "detail": f"{each.path}{' (older, not used)' * (place > 0)}"} for place, each in enumerate(found)]
        rows += [] if found else [{"item": name, "version": "", "detail": problem}]
        if name == "nsys" and found:
            importer = programs.importer(found[0])
            rows.append({"item": "QdstrmImporter", "version": "", "detail": str(importer or "not found; only .qdstrm files need it")})
    sizes = [path.stat().st_size for path in cache.entries()]
    used = f"{units.counted(len(sizes), 'trace')}, {units.size(sum(sizes))} of {units.size(cache.MAX_BYTES)}"
    rows.append({"item": "cache", "version": "", "detail": f"{cache.folder()} ({used}; safe to delete)"})
    output.show_records(["item", "version", "detail"], rows, [], format_)
