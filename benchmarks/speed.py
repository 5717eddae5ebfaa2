"""Time and peak memory of whole processes, as Markdown tables. Needs Linux, nsys and 4 GB of temporary space.

python benchmarks/speed.py standard | shapes | batch | report FILE.nsys-rep
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
from inputs import SAMPLES, STANDARD, repeated

import traceq
from traceq.nsight import programs

TRACEQ = [sys.executable, "-m", "traceq"]
MODEL = ("--onnx", SAMPLES / "detector.onnx")
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure(*command, runs=3):
    meter = [sys.executable, "-c", METER, *map(str, command)]
    return middle([list(map(float, subprocess.check_output(meter).split())) for _ in range(runs)])


def middle(results):
    """The median seconds, and the peak MiB of the largest process."""
    return statistics.median(seconds for seconds, _ in results), max(peak for _, peak in results)


def in_turn(commands):
    """Like measure, for commands that are compared: taking turns shares out a busy machine's noise."""
    turns = [[measure(*command, runs=1) for command in commands] for _ in range(7)]
    return [middle(results) for results in zip(*turns, strict=True)]


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*titles):
    row(*titles)
    print("|---" * len(titles) + "|")


def shown(seconds, peak):
    return f"{seconds:.2f} s", f"{peak:,.0f} MiB"


def standard(folder):
    trace, budget = repeated(folder / "standard.sqlite", STANDARD), folder / "budget.toml"
    nsys = programs.installed("nsys")[0].path
    stats = [nsys, "stats", "-q", "-r", "nvtx_kern_sum", shutil.copy(trace, folder / "theirs.sqlite")]
    budget.write_bytes(subprocess.check_output([*TRACEQ, "budget", trace]))  # this also fills the cache
    commands = {
        "`traceq attribute --no-cache`": ["attribute", "--no-cache"],
        "`traceq attribute`, from the cache": ["attribute"],
        "`traceq latency --no-cache`": ["latency", "--no-cache"],
        "`traceq headroom --no-cache`": ["headroom", "--no-cache"],
        "`traceq headroom`, from the cache": ["headroom"],
        "`traceq explain`, from the cache": ["explain"],
        "`traceq check`, from the cache": ["check", "--budget", budget],
    }
    theirs, *results = in_turn([stats, *([*TRACEQ, *arguments, trace, *MODEL] for arguments in commands.values())])
    header("Command", "Time", "Peak memory", "Faster than nsys")
    row("`nsys stats -r nvtx_kern_sum`", *shown(*theirs), "")
    for title, ours in zip(commands, results, strict=True):
        row(title, *shown(*ours), f"{theirs[0] / ours[0]:.1f}×")
    as_csv = measure(*TRACEQ, "sql", "--query", "FROM launches", "--format=csv", trace, *MODEL)
    row("`traceq sql`, 600,000 rows as CSV, from the cache", *shown(*as_csv), "")
    subprocess.run([*TRACEQ, "report", trace, *MODEL, "-o", folder / "report.html"], check=True)
    for command in ("attribute", "latency"):
        larger = measure(*TRACEQ, command, "--no-cache", repeated(trace, 10 * STANDARD), *MODEL)
        row(f"`traceq {command} --no-cache`, ten times the trace", *shown(*larger), "")


def shapes(folder):
    """Each at a quarter of its size too: what is linear then takes at most four times as long."""
    path = folder / "input"
    makers = {
        "A million graph-replayed kernels": lambda n: [repeated(path, 97 * n, "stateful_plugin.graph_node.sqlite")],
        "The standard trace on 64 threads": lambda n: [repeated(path, STANDARD // 4 * n, threads=16 * n)],
        "With 100,000 distinct range names": lambda n: [inputs.with_named_ranges(path, STANDARD // 4 * n, 25_000 * n)],
        "With no markers": lambda n: [repeated(path, STANDARD // 4 * n, then="DROP TABLE NVTX_EVENTS")],
        "A 20,000-node model, matched from names alone": lambda n: inputs.deep_model(folder, 5000 * n),
        "A 20,000-node model with stack traces": lambda n: inputs.traced_model(folder, 5000 * n),
        "The same without them": lambda n: inputs.traced_model(folder, 5000 * n, metadata=False),
        "A 500 MB verbose log": lambda n: [inputs.long_log(path, 125 * n)],
        "Nine layer names of 1 MB": lambda n: [inputs.long_names(path, 250_000 * n)],
    }
    header("`traceq attribute --no-cache`", "Time", "Peak memory", "Time at a quarter of the size")
    for title, make in makers.items():
        quarter, whole = (measure(*TRACEQ, "attribute", "--no-cache", *make(quarters)) for quarters in (1, 4))
        row(title, *shown(*whole), shown(*quarter)[0])


def batch(folder):
    traces = [shutil.copy(SAMPLES / "encoder.sqlite", folder / f"{n:04}.sqlite") for n in range(1000)]
    header("`traceq batch --no-cache`", "Time", "Peak memory of a process")
    for count, workers in ((100, 1), (1000, 1), (1000, 2)):
        result = measure(*TRACEQ, "batch", "--no-cache", f"--workers={workers}", *traces[:count], runs=1)
        row(f"{count:,} traces, {workers} worker{'s' * (workers > 1)}", *shown(*result))


def report(folder, file):
    nsys, copy = programs.installed("nsys")[0].path, shutil.copy(file, folder / "run.nsys-rep")
    commands = (
        [nsys, "export", "--type=sqlite", "--quiet=true", "-f", "true", "-o", folder / "run.sqlite", copy],
        [*TRACEQ, "attribute", "--no-cache", copy],
    )
    export, ours = in_turn(commands)
    header("Command", "Time", "Peak memory", "Against the export")
    row("`nsys export --type=sqlite`", *shown(*export), "")
    row("`traceq attribute --no-cache`", *shown(*ours), f"{ours[0] / export[0]:.2f}×")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (standard, shapes, batch, report)}
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    subprocess.run([sys.executable, "-m", "compileall", "-q", *traceq.__path__], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRACEQ_CACHE_DIR"] = str(Path(scratch, "cache"))
        benchmarks[sys.argv[1]](Path(scratch), *sys.argv[2:])
