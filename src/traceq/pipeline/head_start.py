"""Starts the slow child processes before the libraries are imported, so that they work meanwhile.

So this module, and all that it imports, must load no numeric library.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from traceq.common.cores import usable_cores
from traceq.common.scratch import Scratch
from traceq.errors import TraceqError
from traceq.readers.nsys.schema import REPORT_MAGIC, shared_out
from traceq.records.options import Options
from traceq.timeline import cache


@contextmanager
def exporting(paths: Sequence[Path], options: Options) -> Iterator[Options]:
    """The options, with the export of the first report among the files, unless that is cached."""
    with ExitStack() as stack:
        with suppress(TraceqError, OSError):  # the reader will meet the same error, in its turn
            path = next(filter(_is_report, paths), None)
            if path and not _is_cached(path, options):
                from traceq.nsight.export import Report

                report = Report(path, path, stack.enter_context(Scratch()))
                wait = stack.enter_context(report.exporting_arrow(table_sets(options)))
                options = replace(options, exporting={path: wait})
        yield options


def importing_onnx(paths: Sequence[Path], options: Options) -> AbstractContextManager[None]:
    """For a command that needs shapes. With a cached trace, they are probably cached too."""
    has_model = options.onnx or any(path.suffix == ".onnx" for path in paths)
    if has_model and not any(_is_cached(path, options) for path in paths):
        from traceq.graph import shape_process

        return shape_process.standing_by()
    return nullcontext()


def table_sets(options: Options) -> list[tuple[str, ...]]:
    return shared_out(options.threads or usable_cores())


def _is_cached(path: Path, options: Options) -> bool:
    try:
        return options.cache and cache.entry_for(path).exists()
    except OSError:
        return False


def _is_report(path: Path) -> bool:
    if str(path) == "-" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(REPORT_MAGIC)) == REPORT_MAGIC
