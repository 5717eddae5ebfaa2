"""Many traces, each a run of its own: one task a trace, in a pool of processes or on a Dask cluster."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from pathlib import Path

from traceq.budget.limits import Limit
from traceq.errors import TraceqError
from traceq.nsight.programs import die_with_parent
from traceq.records.options import Options
from traceq.render.json_csv import Record, records_of
from traceq.results import Check

COLUMNS = [
    "file",
    "engine",
    "model",
    "gpu",
    "inferences",
    "launches",
    "transfers",
    "busy_ns",
    "span_ns",
    "period_ns",
    "layer_time_ns",
]
Done = tuple[int, list[Record]]  # a trace's place, and its rows
DIED = "its worker died, perhaps for lack of memory"


@dataclass(frozen=True)
class Job:
    options: Options
    query: str | None = None
    limits: list[Limit] | None = None
    baseline: Path | None = None

    def anywhere(self) -> "Job":
        """With absolute paths, since a worker has its own working folder."""
        options = self.options
        onnx = tuple(
            ("" if engine is None else f"{engine}=") + str(path.absolute()) for engine, path in options.models()
        )
        rules, labels, baseline = (
            path and path.absolute() for path in (options.rules, options.labels_from, self.baseline)
        )
        return replace(
            self, options=replace(options, onnx=onnx, rules=rules, labels_from=labels, threads=1), baseline=baseline
        )


def task(path: Path, job: Job) -> list[Record]:
    """The rows of one trace. It never raises: a bad trace must not stop the rest."""
    try:
        return _rows(path, job)
    except TraceqError as error:
        return [{"error": str(error).removeprefix(f"{path}: ")}]
    except Exception as error:
        return [{"error": f"a fault in traceq: {error!r}"}]


def _rows(path: Path, job: Job) -> list[Record]:
    from traceq.budget import judge
    from traceq.pipeline.build import analyse

    run = analyse([path], job.options)
    baseline = analyse([job.baseline], job.options) if job.baseline else None
    try:
        check = judge.check(job.limits, run, baseline) if job.limits else None
        if job.query:
            rows = records_of(run.session.query(job.query))
            return [{**row, "verdict": check.verdict} for row in rows or [{}]] if check else rows
        rows = []
        for engine in (each.engine for each in run.engines):
            values = {name: getattr(engine, "id" if name == "engine" else name) for name in COLUMNS[1:]}
            rows.append({name: getattr(value, "median", value) for name, value in values.items()})
        rows = rows or [{"inferences": 0}]
        return [{**row, **_judged(check, row.get("engine"))} for row in rows] if check else rows
    finally:
        for each in filter(None, (run, baseline)):
            each.session.connection.close()


def _judged(check: Check, engine: int | None) -> Record:
    binding = [each for each in check.limits if each.engine in (None, engine) and each.level == "error"]
    broken = [each for each in binding if each.verdict != "pass"]
    return {
        "verdict": broken[0].verdict if broken else "pass",
        "reason": "; ".join(f"{each.name}: {each.reason}" for each in broken) or None,
    }


def in_pool(paths: list[Path], job: Job, workers: int | None) -> Iterator[Done]:
    """In the order in which they finish. A dead worker breaks the pool, so what it held is tried again alone."""
    waiting = deque(enumerate(paths))
    while waiting:
        suspects = yield from _until_broken(waiting, job, min(workers or os.cpu_count() or 1, len(waiting)))
        for place in suspects:
            if (yield from _until_broken(deque([(place, paths[place])]), job, 1)):
                yield place, [{"error": DIED}]


def _until_broken(waiting: deque[tuple[int, Path]], job: Job, workers: int) -> Generator[Done, None, list[int]]:
    """Returns the places of the traces that were running if the pool broke."""
    running: dict[Future[list[Record]], int] = {}
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        while waiting or running:
            while waiting and len(running) < 2 * workers:
                future = pool.submit(task, waiting[0][1], job)
                running[future] = waiting.popleft()[0]
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running[future], future.result()
                del running[future]
    except BrokenProcessPool:
        return list(running.values())
    finally:
        pool.shutdown(cancel_futures=True)
    return []


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops the pool
    die_with_parent()


def on_cluster(paths: list[Path], job: Job, scheduler: str) -> Iterator[Done]:
    """The workers read the traces from storage that they share with this machine; only rows come back."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise TraceqError("--scheduler needs Dask: install traceq with its dask extra") from None
    try:
        client = Client(scheduler, timeout=15)
    except (OSError, ValueError) as error:
        raise TraceqError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None
    with client:
        places = {future: place for place, future in enumerate(client.map(task, paths, job=job, pure=False))}
        for future in as_completed(list(places)):
            try:
                rows = future.result()
            except Exception as error:  # the task killed several workers, or they lack traceq
                rows = [{"error": f"the cluster could not run it: {error}"}]
            yield places.pop(future), rows
            future.release()
