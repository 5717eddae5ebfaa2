"""The command for many traces."""

import sys
from pathlib import Path

import click

from traceq.cli import output
from traceq.cli.ci import EXIT_STATUS
from traceq.cli.flags import file_flag, reads_a_run, some_files
from traceq.common.files import refuse_inputs, replacing
from traceq.errors import TraceqError
from traceq.records.options import Options, Warmup
from traceq.render.json_csv import Record
from traceq.render.records_page import of_batch


@click.command(epilog="Each of FILES is a run of its own. A folder stands for the traces in it.")
@some_files
@click.option("--query", metavar="SQL", help="Give this query's rows for each, in place of its engines.")
@file_flag("--budget", text="Check each against this budget.")
@file_flag("--baseline", text="The baseline for the budget's max_increase.")
@file_flag("--output", "-o", "targets", multiple=True, text="Also write .parquet, or a trend plot as .png or .svg.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Processes to use; by default, one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files.")
@reads_a_run
def batch(
    options: Options,
    files: tuple[Path, ...],
    query: str | None,
    budget: Path | None,
    baseline: Path | None,
    targets: tuple[Path, ...],
    workers: int | None,
    scheduler: str | None,
    format_: str,
) -> None:
    """One table for many traces: a row for each trace and engine.

    \b
    traceq batch nightly/*.nsys-rep --budget traceq.toml -o nightly.parquet -o trend.png
    """
    from traceq.budget import limits
    from traceq.readers.detect import traces_in
    from traceq.tools import batch as tasks

    paths = [path for file in files for path in traces_in(file)]
    inputs = [
        *paths,
        *(model for _, model in options.models()),
        *filter(None, (budget, baseline, options.rules, options.labels_from)),
    ]
    Warmup.parse(options.warmup)
    for target in targets:
        refuse_inputs(target, inputs)
        if target.suffix not in (".parquet", *(() if query else (".png", ".svg"))):
            raise TraceqError(f"{target}: -o takes a .parquet file or, without --query, a .png or .svg file")
    job = tasks.Job(options, query, limits.read(budget).limits if budget else None, baseline).anywhere()
    absolute = [path.absolute() for path in paths]
    results: dict[int, list[Record]] = {}
    with output.progress() as doing:
        for place, rows in (
            tasks.on_cluster(absolute, job, scheduler) if scheduler else tasks.in_pool(absolute, job, workers)
        ):
            results[place] = rows
            doing(f"{len(results):,} of {len(paths):,} traces")
    rows = [{**row, "file": str(path)} for place, path in enumerate(paths) for row in results[place]]
    own = (
        [name for row in rows for name in row if name != "error"]
        if query
        else [*tasks.COLUMNS, *(("verdict", "reason") if budget else ())]
    )
    columns = list(dict.fromkeys(["file", *own, "error"]))
    for target in targets:
        _write(columns, rows, target)
    if format_ in ("table", "markdown") and not query:
        output.show_page(of_batch(rows), format_)
    else:
        output.show_records(columns, rows, [], format_)
    verdicts = {row.get("verdict") for row in rows if budget}
    status = next((EXIT_STATUS[each] for each in ("fail", "unknown") if each in verdicts), 0)
    sys.exit(2 if any(row.get("error") for row in rows) else status)


def _write(columns: list[str], rows: list[Record], target: Path) -> None:
    with replacing(target) as partial:
        if target.suffix == ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(
                pyarrow.table({name: [row.get(name) for row in rows] for name in columns}), partial
            )
        else:
            from traceq.render import plots

            plots.trend(rows, partial)
