"""The command for many traces."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from traceq.analysis.options import Options, Warmup
from traceq.cli import output
from traceq.cli.gates import EXIT_STATUS
from traceq.cli.output import Format
from traceq.cli.shared import AsFormat, reads_a_run
from traceq.errors import TraceqError
from traceq.files import refuse_inputs, replacing
from traceq.render.data import Record
from traceq.units import duration


@reads_a_run
def batch(
    options: Options,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Each a run of its own. A folder stands for the traces in it.", readable=False)],
    query: Annotated[str | None, Option(metavar="SQL", help="Give this query's rows for each, in place of its engines.")] = None,
    budget: Annotated[Path | None, Option(metavar="FILE", help="Check each against this budget.", readable=False)] = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="The baseline for the budget's max_increase.", readable=False)] = None,
    targets: Annotated[list[Path] | None, Option("--output", "-o", metavar="FILE", help="Also write .parquet, or a trend plot as .png or .svg.")] = None,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="Processes to use. By default, one a core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files.")] = None,
    format_: AsFormat = Format.table,
) -> None:
    """One table for many traces: a row for each trace and engine.

    traceq batch nightly/*.nsys-rep --budget traceq.toml -o nightly.parquet -o trend.png
    """
    from traceq import batch as tasks
    from traceq.budget import limits
    from traceq.readers.detect import traces_in

    paths = [path for file in files for path in traces_in(file)]
    inputs = [*paths, *map(Path, options.onnx), *filter(None, (budget, baseline, options.rules, options.labels_from))]
    Warmup.parse(options.warmup)
    for target in targets or ():
        refuse_inputs(target, inputs)
        if target.suffix not in (".parquet", *(() if query else (".png", ".svg"))):
            raise TraceqError(f"{target}: -o takes a .parquet file or, without --query, a .png or .svg file")
    job = tasks.Job(options, query, limits.read(budget) if budget else None, baseline).anywhere()
    absolute = [path.absolute() for path in paths]
    results: dict[int, list[Record]] = {}
    with output.progress() as doing:
        for place, rows in tasks.on_cluster(absolute, job, scheduler) if scheduler else tasks.in_pool(absolute, job, workers):
            results[place] = rows
            doing(f"{len(results):,} of {len(paths):,} traces")
    rows = [{**row, "file": str(path)} for place, path in enumerate(paths) for row in results[place]]
    own = [name for row in rows for name in row if name != "error"] if query else [*tasks.COLUMNS, *(("verdict", "reason") if budget else ())]
    columns = list(dict.fromkeys(["file", *own, "error"]))
    for target in targets or ():
        _write(columns, rows, target)
    output.show_records(*(_for_people(columns, rows) if format_ in (Format.table, Format.markdown) and not query else (columns, rows)), [], format_)
    verdicts = {row.get("verdict") for row in rows if budget}
    raise Exit(2 if any(row.get("error") for row in rows) else next((EXIT_STATUS[each] for each in ("fail", "unknown") if each in verdicts), 0))


def _write(columns: list[str], rows: list[Record], target: Path) -> None:
    with replacing(target) as partial:
        if target.suffix == ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.table({name: [row.get(name) for row in rows] for name in columns}), partial)
        else:
            from traceq.render import plots

            plots.trend(rows, partial)


def _for_people(columns: list[str], rows: list[Record]) -> tuple[list[str], list[Record]]:
    """Times with their units, one column for what went wrong, and none that are empty."""
    shown = [
        {name.removesuffix("_ns"): duration(value) if name.endswith("_ns") and value else value for name, value in row.items()}
        | {"problem": row.get("error") or row.get("reason")}
        for row in rows
    ]
    names = [name.removesuffix("_ns") for name in (*columns, "problem") if name not in ("gpu", "period_ns", "transfers", "reason", "error")]
    return [name for name in names if any(row.get(name) is not None for row in shown)], shown
