"""The command for many traces."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from traceq.cli import output
from traceq.cli.flags import FormatFlag, file_argument, file_flag, reads_a_run
from traceq.common.files import refuse_inputs, replacing
from traceq.errors import TraceqError
from traceq.records.options import Options, Warmup
from traceq.render.json_csv import Record
from traceq.render.records_page import of_batch


@reads_a_run
def batch(
    options: Options,
    files: Annotated[
        list[Path], file_argument("FILES", "Each is a run of its own. A folder stands for the traces in it.")
    ],
    query: Annotated[
        str | None, Option(metavar="SQL", help="Give this query's rows for each, in place of its engines.")
    ] = None,
    budget: Annotated[Path | None, file_flag(help="Check each against this budget.")] = None,
    baseline: Annotated[Path | None, file_flag(help="The baseline for the budget's max_increase.")] = None,
    targets: Annotated[
        list[Path] | None, file_flag("--output", "-o", help="Also write .parquet, or a trend plot as .png or .svg.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="Processes to use; by default, one a core.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files.")
    ] = None,
    format_: FormatFlag = "table",
) -> None:
    """One table for many traces: a row for each trace and engine.

    \b
    traceq batch nightly/*.nsys-rep --budget traceq.toml -o nightly.parquet -o trend.png
    """
    from traceq.budget import limits
    from traceq.readers.detect import traces_in
    from traceq.tools import batch as tasks

    paths = [path for file in files for path in traces_in(file)]
    models = [model for _, model in options.models()]
    side_files = [path for path in (budget, baseline, options.rules, options.labels_from) if path]
    Warmup.parse(options.warmup)  # one error now, and not one for each trace
    for target in targets or ():
        refuse_inputs(target, [*paths, *models, *side_files])
        is_plot = target.suffix in (".png", ".svg") and not query
        if target.suffix != ".parquet" and not is_plot:
            raise TraceqError(f"{target}: -o takes a .parquet file or, without --query, a .png or .svg file")
    job = tasks.Job(options, query, limits.read(budget) if budget else None, baseline)

    with output.progress() as doing:
        rows = tasks.rows_of_all(paths, job, workers, scheduler, doing)
    columns = tasks.columns_of(rows, job)
    for target in targets or ():
        _write(columns, rows, target)
    if format_ in ("table", "markdown") and not query:
        output.show_page(of_batch(rows), format_)
    else:
        output.show_records(columns, rows, [], format_)

    if any(row.get("error") for row in rows):
        sys.exit(output.WRONG_USE)
    if budget:
        for verdict in ("fail", "unknown"):
            if any(row.get("verdict") == verdict for row in rows):
                sys.exit(output.STATUS_OF_VERDICT[verdict])


def _write(columns: list[str], rows: list[Record], target: Path) -> None:
    with replacing(target) as partial:
        if target.suffix == ".parquet":
            import pyarrow.parquet

            table = pyarrow.table({name: [row.get(name) for row in rows] for name in columns})
            pyarrow.parquet.write_table(table, partial)
        else:
            from traceq.render import plots

            plots.trend(rows, partial)
