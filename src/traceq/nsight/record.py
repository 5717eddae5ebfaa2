"""Runs a program under `nsys profile`, with the flags that traceq needs."""

import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from traceq.common.files import Scratch
from traceq.errors import InputError, TraceqError
from traceq.nsight import export, programs

SUFFIXES = (".nsys-rep", ".qdrep", ".qdstrm")
# Each is left out if the user gives it, under either name, or if this nsys lacks it.
FLAGS = {
    ("--trace", "-t"): "cuda,nvtx",
    ("--cuda-graph-trace",): "node",
    ("--sample", "-s"): "none",
    ("--cpuctxsw",): "none",
}


@dataclass
class Recording:
    trace: Path
    status: int  # the program's
    advice: str | None  # how to import it, if it is still a raw stream


def record(command: list[str], flags: list[str], name: Path, overwrite: bool, output_to_stderr: bool) -> Recording:
    stem = name.with_suffix("") if name.suffix in SUFFIXES else name
    if not shutil.which(command[0]):
        raise InputError(command[0], "no such program, or it is not executable")
    if not stem.parent.is_dir() or not stem.name:
        raise InputError(name, "cannot be written: no such folder")
    for target in (Path(f"{stem}{suffix}") for suffix in SUFFIXES):
        if target.exists() and not overwrite:
            raise InputError(target, "it exists already. Choose another name with -o, or overwrite it with --force")
    if not (found := programs.installed("nsys")):
        raise TraceqError(f"recording needs nsys, and none was found. {programs.HOW_TO_GET['nsys']}")
    nsys = found[0]

    with Scratch(stem.parent) as scratch:  # beside the target, so that a rename puts it in place whole
        # nsys expands % in the output's name.
        output = str(scratch.folder.resolve() / "trace").replace("%", "%%")
        arguments = [str(nsys.path), "profile", *_defaults(nsys, flags), *flags, f"--output={output}", *command]
        status = _run(arguments, output_to_stderr)
        made = next((path for suffix in SUFFIXES if (path := scratch.folder / f"trace{suffix}").exists()), None)
        if made is None:
            raise TraceqError(f"nsys {nsys.release} wrote no trace (exit status {status}); its own message is above")
        advice = None
        if made.suffix == ".qdstrm":
            try:
                made = export.import_qdstrm(made, Path(f"{stem}.qdstrm"), scratch)
            except InputError as error:
                advice = str(error)
        for extra in scratch.folder.glob("trace*"):  # what the user's own flags asked for, such as an export
            if extra.suffix not in SUFFIXES and (overwrite or not (Path(f"{stem}{extra.name[5:]}")).exists()):
                extra.replace(f"{stem}{extra.name[5:]}")
        return Recording(made.replace(f"{stem}{made.suffix}"), status, advice)


def _defaults(nsys: programs.Program, flags: list[str]) -> list[str]:
    known = programs.run([nsys.path, "profile", "--help"]).stdout
    given = {flag.partition("=")[0] if flag.startswith("--") else flag[:2] for flag in flags}
    return [
        f"{names[0]}={value}" for names, value in FLAGS.items() if names[0] in known and not given.intersection(names)
    ]


def _run(arguments: list[str], output_to_stderr: bool) -> int:
    with subprocess.Popen(arguments, stdout=sys.stderr if output_to_stderr else None) as process:
        try:
            with suppress(KeyboardInterrupt):  # Ctrl-C reaches nsys too, which stops and then writes its trace
                process.wait()
            return process.wait()
        finally:
            process.terminate()
