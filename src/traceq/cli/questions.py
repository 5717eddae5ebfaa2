"""The commands that answer a question about a run, or about two."""

from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from traceq.analysis.options import Options
from traceq.cli import output
from traceq.cli.output import Format
from traceq.cli.shared import AnyFiles, AsFormat, Files, read_run, reads_a_run
from traceq.errors import TraceqError
from traceq.render import attribution_page, summary_page, verdict_page
from traceq.render.page import Heading, Line, Page, Table


class By(str, Enum):
    group = "group"
    step = "step"
    layer = "layer"
    op_type = "op_type"
    module = "module"


@reads_a_run
def summarize(options: Options, files: AnyFiles = None, format_: AsFormat = Format.table) -> None:
    """Latency, launches, time by class and the top kernels.

    traceq summarize run.nsys-rep
    """
    from traceq import answers

    result = answers.summary(read_run(files, options))
    output.show(result, lambda: summary_page.of_summary(result), format_)


@reads_a_run
def attribute(
    options: Options,
    files: AnyFiles = None,
    by: Annotated[By, Option(metavar="WHAT", help="group (of nodes), step, layer, op_type or module.")] = By.group,
    top: Annotated[int, Option(min=0, metavar="N", help="Rows to show; 0 for all, with names in full.")] = 15,
    format_: AsFormat = Format.table,
) -> None:
    """Time and launches by ONNX node, also inside ForeignNodes.

    traceq attribute run.nsys-rep --onnx model.onnx
    """
    from traceq import answers

    result = answers.attribution(read_run(files, options), by.value)
    output.show(result, lambda: attribution_page.of_attribution(result, top), format_)


@reads_a_run
def explain(options: Options, files: AnyFiles = None, format_: AsFormat = Format.table) -> None:
    """Why it is slow, or why the build failed: findings by cost, and what to try.

    traceq explain run.nsys-rep build.log --onnx model.onnx
    """
    from traceq import answers

    result = answers.explanation(read_run(files, options))
    output.show(result, lambda: summary_page.of_explanation(result), format_)


@reads_a_run
def diff(
    options: Options,
    before: Annotated[Path, Argument(metavar="BASE", help="The earlier run: a trace, a profile, a folder or a baseline.", readable=False)],
    after: Annotated[Path, Argument(metavar="NEW", help="The later run.", readable=False)],
    new_onnx: Annotated[list[str] | None, Option(metavar="MODEL", help="The new run's model, if it is not that of --onnx.")] = None,
    base: Annotated[list[Path] | None, Option(metavar="FILE", help="Another file of the base run; repeat it for more.", readable=False)] = None,
    new: Annotated[list[Path] | None, Option(metavar="FILE", help="Another file of the new run; repeat it for more.", readable=False)] = None,
    target: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Also write a report: .html, .png or .svg.")] = None,
    format_: AsFormat = Format.table,
) -> None:
    """What changed between two runs, by ONNX node and cause.

    traceq diff old.nsys-rep new.nsys-rep --onnx old.onnx --new-onnx new.onnx
    """
    from traceq import reports
    from traceq.diff.compare import compare

    if target:
        reports.format_of(target, reports.OF_DIFF)
    base_run = read_run([before, *(base or ())], options)
    new_run = read_run([after, *(new or ())], replace(options, onnx=tuple(new_onnx or options.onnx)))
    result = compare(base_run, new_run)
    if target:
        reports.write_diff(result, base_run, new_run, target)
    output.show(result, lambda: verdict_page.of_diff(result), format_)


@reads_a_run
def report(
    options: Options,
    files: Files,
    target: Annotated[Path, Option("--output", "-o", metavar="FILE", help=".html, .png, .svg, .perfetto.json, or .onnx for Netron.")],
    format_: AsFormat = Format.table,
) -> None:
    """A page, a picture, a Perfetto timeline or an annotated model.

    traceq report run.nsys-rep --onnx model.onnx -o report.html
    """
    from traceq import reports

    reports.format_of(target, reports.OF_RUN)
    run = read_run(files, options)
    reports.write(run, target)
    output.wrote(target, run.notes, format_)


@reads_a_run
def sql(
    options: Options,
    files: AnyFiles = None,
    query: Annotated[str | None, Option(metavar="SQL", help="The query, in DuckDB's SQL.")] = None,
    file: Annotated[Path | None, Option(metavar="Q.sql", help="Read the query from a file.", readable=False)] = None,
    tables: Annotated[bool, Option("--tables", help="Describe the tables and their columns.")] = False,
    format_: AsFormat = Format.table,
) -> None:
    """Query a run's launches, inferences, steps and nodes.

    traceq sql run.nsys-rep --query "SELECT class, sum(own_ns) FROM steps GROUP BY class"
    """
    from traceq.readers.text import small_file
    from traceq.render.data import records_of

    if (query is not None) + (file is not None) + tables != 1:
        raise TraceqError("give one of --query, --file and --tables")
    if tables:
        _describe_tables(format_)
        return
    text = small_file(file) if file else query or ""
    run = read_run(files, options)
    table = run.session.query(text)
    output.show_records(table.column_names, records_of(table), run.notes, format_)


def _describe_tables(format_: Format) -> None:
    from traceq.sql import PUBLIC_TABLES, described

    tables = {name: described(name) for name in PUBLIC_TABLES}
    if format_ in (Format.json, Format.csv):
        rows = [{"table": name, "column": column, "meaning": text} for name, (_, columns) in tables.items() for column, text in columns.items()]
        output.show_records(["table", "column", "meaning"], rows, [], format_)
        return
    page: Page = []
    for name, (about, columns) in tables.items():
        page += [None, Heading(name), Line(about), Table(["column", "meaning"], [list(pair) for pair in columns.items()], None)]
    output.show_page(page, format_)
