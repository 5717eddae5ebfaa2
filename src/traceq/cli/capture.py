"""The commands that make traces, and the one that says whether they can be made and read."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from traceq.cli import output
from traceq.cli.flags import PATH, file_flag, read_run, reads_a_run, with_format
from traceq.common import units
from traceq.errors import TraceqError
from traceq.records.options import Options
from traceq.render import summary_page
from traceq.render.page import Table
from traceq.version import VERSION


class WithProgram(click.Command):
    """Keeps what follows -- apart from the flags before it, which the parser would run together."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["program"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS] [NSYS FLAGS] -- COMMAND..."]


@click.command(cls=WithProgram, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@click.option(
    "--output", "-o", "name", type=PATH, default="run", metavar="NAME", help="Write NAME.nsys-rep (run.nsys-rep)."
)
@click.option("--force", is_flag=True, help="Overwrite a trace of that name.")
@reads_a_run
def record(options: Options, name: Path, force: bool, format_: str) -> None:
    """Run a program under nsys with the flags that traceq needs, and summarize it.

    Flags that traceq does not know go to nsys profile.

    \b
    traceq record -o run --duration=10 -- trtexec --loadEngine=model.plan
    """
    from traceq.answers import summary as answers
    from traceq.nsight import record as recorder

    context = click.get_current_context()
    if not (program := context.meta["program"]):
        raise TraceqError("put the program after --, as in `traceq record -- ./app`")
    done = recorder.record(program, context.args, name, force, format_ != "table")
    output.say(f"Wrote {done.trace}")
    if done.advice:
        output.say(f"{done.advice}.")
    else:
        result = answers.summary(read_run([done.trace], options))
        output.show(result, lambda: summary_page.of_summary(result), format_)
    if done.status:
        output.say(f"error: {program[0]} failed, with exit status {done.status}. The trace holds what ran until then.")
        sys.exit(2)


@click.command()
@click.argument("file", type=PATH)
@file_flag("--output", "-o", "target", required=True, text="The SQLite file to write.")
@click.option(
    "--inferences", "-n", type=click.IntRange(1), default=10, metavar="N", help="How many of each engine to keep (10)."
)
@reads_a_run
def trim(options: Options, file: Path, target: Path, inferences: int, format_: str) -> None:
    """Write a small export to share, without environment, command line or host.

    \b
    traceq trim run.nsys-rep -o small.sqlite
    """
    from traceq.tools import trim as trimming

    with output.progress() as doing:
        kept = trimming.trim(file, target, inferences, replace(options, progress=doing))
    output.wrote(
        target, [], format_, f"{units.counted(kept, 'inference')}; kernel, layer and NVTX range names are kept"
    )


@click.command()
@with_format
def doctor(format_: str) -> None:
    """Show the Nsight programs found, their versions, and the cache."""
    from traceq.nsight import programs
    from traceq.timeline import cache

    package = Path(__file__).parent.parent
    rows = [{"item": "traceq", "version": VERSION, "detail": str(package)}]
    for name, use in (("nsys", ".nsys-rep files and traceq record"), ("ncu", ".ncu-rep files")):
        try:
            found, problem = programs.installed(name), f"not found; only {use} need it. {programs.HOW_TO_GET[name]}"
        except TraceqError as error:
            found, problem = [], str(error)
        rows += [
            {"item": name, "version": each.release, "detail": f"{each.path}{' (not used)' * (place > 0)}"}
            for place, each in enumerate(found)
        ]
        rows += [] if found else [{"item": name, "version": "", "detail": problem}]
        if name == "nsys" and found:
            importer = programs.importer(found[0])
            rows.append(
                {
                    "item": "QdstrmImporter",
                    "version": "",
                    "detail": str(importer or "not found; only .qdstrm files need it"),
                }
            )
    sizes = [path.stat().st_size for path in cache.entries()]
    used = f"{units.counted(len(sizes), 'trace')}, {units.size(sum(sizes))} of {units.size(cache.MAX_BYTES)}"
    rows.append({"item": "cache", "version": "", "detail": f"{cache.folder()} ({used}; safe to delete)"})
    rows.append({"item": "NSYS_RECIPE_PATH", "version": "", "detail": str(package / "recipes")})
    rows.append({"item": "budget schema", "version": "", "detail": str(package / "budget" / "budget.schema.json")})
    columns = ["item", "version", "detail"]
    if format_ == "table":  # a wrapped path cannot be copied
        output.show_page([Table(columns, [list(row.values()) for row in rows], 0)], format_)
    else:
        output.show_records(columns, rows, [], format_)
