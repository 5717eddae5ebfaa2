"""The commands that answer a question about a run, or about two."""

from dataclasses import replace
from pathlib import Path

import click

from traceq.cli import output
from traceq.cli.flags import ANY_FILES_HELP, FILES_HELP, PATH, any_files, file_flag, read_run, reads_a_run, some_files
from traceq.errors import TraceqError
from traceq.records.options import Options
from traceq.render import attribution_page, summary_page, verdict_page
from traceq.render.page import Heading, Line, Page, Table
from traceq.results import BREAKDOWNS, Explanation


@click.command(epilog=ANY_FILES_HELP)
@any_files
@reads_a_run
def summarize(options: Options, files: tuple[Path, ...], format_: str) -> None:
    """Latency, launches, time by class and the top kernels.

    \b
    traceq summarize run.nsys-rep
    """
    run = read_run(files, options)
    from traceq.answers import summary as answers

    result = answers.summary(run)
    output.show(result, lambda: summary_page.of_summary(result), format_)


@click.command(epilog=ANY_FILES_HELP)
@any_files
@click.option(
    "--by",
    type=click.Choice(BREAKDOWNS),
    default="group",
    metavar="WHAT",
    help="group (of nodes), step, layer, op_type or module.",
)
@click.option(
    "--top", type=click.IntRange(0), default=15, metavar="N", help="Rows to show (15); 0 for all, with names in full."
)
@reads_a_run
def attribute(options: Options, files: tuple[Path, ...], by: str, top: int, format_: str) -> None:
    """Time and launches by ONNX node, also inside ForeignNodes.

    \b
    traceq attribute run.nsys-rep --onnx model.onnx
    """
    run = read_run(files, options)
    from traceq.answers import summary as answers

    result = answers.attribution(run, by)
    output.show(result, lambda: attribution_page.of_attribution(result, top), format_)


@click.command(epilog=ANY_FILES_HELP)
@any_files
@reads_a_run
def explain(options: Options, files: tuple[Path, ...], format_: str) -> None:
    """Why it is slow, or why the build failed: findings by cost, and what to try.

    \b
    traceq explain run.nsys-rep build.log --onnx model.onnx
    """
    run = read_run(files, options)
    from traceq.answers import summary as answers

    result = Explanation(answers.findings(run.session), run.notes)
    output.show(result, lambda: summary_page.of_explanation(result), format_)


@click.command(epilog="BASE and NEW are each a trace, a profile, a baseline, or a folder of one run's files.")
@click.argument("before", metavar="BASE", type=PATH)
@click.argument("after", metavar="NEW", type=PATH)
@click.option("--new-onnx", multiple=True, metavar="MODEL", help="The new run's model, if it is not that of --onnx.")
@file_flag("--base", multiple=True, text="Another file of the base run; repeat it for more.")
@file_flag("--new", multiple=True, text="Another file of the new run; repeat it for more.")
@file_flag("--output", "-o", "target", text="Also write a report: .html, .png or .svg.")
@reads_a_run
def diff(
    options: Options,
    before: Path,
    after: Path,
    new_onnx: tuple[str, ...],
    base: tuple[Path, ...],
    new: tuple[Path, ...],
    target: Path | None,
    format_: str,
) -> None:
    """What changed between two runs, by ONNX node and cause.

    \b
    traceq diff old.nsys-rep new.nsys-rep --onnx old.onnx --new-onnx new.onnx
    """
    from traceq.answers import report_files
    from traceq.diff.compare import compare

    if target:
        report_files.format_of(target, report_files.OF_DIFF)
    base_run = read_run([before, *base], options)
    new_run = read_run([after, *new], replace(options, onnx=tuple(new_onnx or options.onnx)))
    result = compare(base_run, new_run)
    if target:
        report_files.write_diff(result, base_run, new_run, target)
    output.show(result, lambda: verdict_page.of_diff(result), format_)


@click.command(epilog=FILES_HELP)
@some_files
@file_flag("--output", "-o", "target", required=True, text=".html, .png, .svg, .perfetto.json, or .onnx for Netron.")
@reads_a_run
def report(options: Options, files: tuple[Path, ...], target: Path, format_: str) -> None:
    """A page, a picture, a Perfetto timeline or an annotated model.

    \b
    traceq report run.nsys-rep --onnx model.onnx -o report.html
    """
    from traceq.answers import report_files

    report_files.format_of(target, report_files.OF_RUN)
    run = read_run(files, options)
    report_files.write(run, target)
    output.wrote(target, run.notes, format_)


@click.command(epilog=ANY_FILES_HELP)
@any_files
@click.option("--query", metavar="SQL", help="The query, in DuckDB's SQL.")
@file_flag("--file", text="Read the query from a file.")
@click.option("--tables", is_flag=True, help="Describe the tables and their columns.")
@reads_a_run
def sql(
    options: Options, files: tuple[Path, ...], query: str | None, file: Path | None, tables: bool, format_: str
) -> None:
    """Query a run's launches, inferences, steps and nodes.

    \b
    traceq sql run.nsys-rep --query "SELECT class, sum(own_ns) FROM steps GROUP BY class"
    """
    from traceq.common.text_input import small_file
    from traceq.render.json_csv import records_of

    if (query is not None) + (file is not None) + tables != 1:
        raise TraceqError("give one of --query, --file and --tables")
    if tables:
        _describe_tables(format_)
        return
    text = small_file(file) if file else query or ""
    run = read_run(files, options)
    table = run.session.query(text)
    output.show_records(table.column_names, records_of(table), run.notes, format_)


def _describe_tables(format_: str) -> None:
    from traceq.db.query_files import PUBLIC_TABLES, read

    tables = {name: (read(name).about, read(name).columns) for name in PUBLIC_TABLES}
    if format_ in ("json", "csv"):
        rows = [
            {"table": name, "column": column, "meaning": text}
            for name, (_, columns) in tables.items()
            for column, text in columns.items()
        ]
        output.show_records(["table", "column", "meaning"], rows, [], format_)
        return
    page: Page = []
    for name, (about, columns) in tables.items():
        page += [
            None,
            Heading(name),
            Line(about),
            Table(["column", "meaning"], [list(pair) for pair in columns.items()], None),
        ]
    output.show_page(page, format_)
