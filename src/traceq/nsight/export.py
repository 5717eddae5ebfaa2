"""Reports are private to NVIDIA: their own programs turn them into something that can be read."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from traceq.common.files import Scratch
from traceq.errors import InputError
from traceq.nsight import programs

STAMP = re.compile(rb"Report (20\d\d)@(\d+)@(\d+)")
TABLES_FLAG_FROM = (2025, 3)  # the oldest release known to have it
LOW_SPACE = 1 << 20


def nsys_sqlite(local: Path, path: Path, scratch: Scratch, parts: Sequence[Sequence[str]]) -> list[Path]:
    """An export for each set of tables, all made at once; from an nsys that cannot choose, one of everything."""
    with local.open("rb") as file:
        stamp = STAMP.search(file.read(100))
    needed = tuple(map(int, stamp.groups())) if stamp else ()
    wanted = f"nsys {'.'.join(map(str, needed))} or newer" if needed else "an nsys as new as the one that recorded it"
    instead = "Or export it where it was recorded, with `nsys export --type=sqlite`, and give traceq the export."
    if not (found := programs.installed("nsys")):
        raise InputError(path, f"a report needs {wanted}, and none was found. {programs.HOW_TO_GET['nsys']}. {instead}")
    nsys = found[0]
    folder = Path(tempfile.mkdtemp(dir=scratch.folder))
    report = _named(local, folder, ".qdrep" if nsys.version < (2021, 4) else ".nsys-rep")
    choices = [[f"--tables={','.join(tables)}"] for tables in parts] if nsys.version >= TABLES_FLAG_FROM else [[]]
    targets = [folder / f"{place}.sqlite" for place in range(len(choices))]
    results = programs.run_together(
        [
            [nsys.path, "export", "--type=sqlite", "--quiet=true", f"--output={target}", *choice, report]
            for target, choice in zip(targets, choices, strict=True)
        ],
        scratch=folder,
    )
    done = max(results, key=lambda result: abs(result.returncode))
    if shutil.disk_usage(folder).free < LOW_SPACE:  # nsys exits 0 even so
        raise InputError(path, f"no space left in {scratch.folder.parent} to export it; free some, or set TMPDIR")
    if done.returncode or not all(target.exists() for target in targets):
        cause = "it is newer than that" if needed[:2] > nsys.version[:2] else "it is damaged, or newer than that"
        raise InputError(
            path,
            f"nsys {nsys.release} could not export it ({_last_words(done.stdout)}): {cause}. It needs {wanted}. "
            f"{programs.HOW_TO_GET['nsys']}. {instead}",
        )
    return targets


def import_qdstrm(local: Path, path: Path, scratch: Scratch) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch.folder))
    stream, target = _named(local, folder, ".qdstrm"), folder / "imported.nsys-rep"
    cause = "no QdstrmImporter was found"
    for importer in filter(None, map(programs.importer, programs.installed("nsys"))):
        try:
            done = programs.run([importer, "-i", stream, "-o", target], scratch=folder)
        except OSError as error:
            cause = f"{importer} does not run ({error.strerror})"
            continue
        if done.returncode == 0 and target.exists():
            return target
        cause = f"QdstrmImporter failed ({_last_words(done.stdout)})"
    raise InputError(
        path,
        f"this is a raw .qdstrm stream, and {cause}. On a machine with the full Nsight Systems of the version that "
        f"recorded it, run `QdstrmImporter -i {path.name}` (it is in the host-* folder), or open it in the GUI",
    )


def ncu_csv(local: Path, path: Path, scratch: Scratch) -> Path:
    instead = "Or run `ncu -i REPORT --csv --page raw` where it was recorded, and give traceq the CSV."
    if not (found := programs.installed("ncu")):
        raise InputError(path, f"a report needs ncu, and none was found. {programs.HOW_TO_GET['ncu']}. {instead}")
    folder = Path(tempfile.mkdtemp(dir=scratch.folder))
    command: list[str | Path] = [found[0].path, "-i", _named(local, folder, ".ncu-rep")]
    done = programs.run([*command, "--csv", "--page", "raw", "--print-units", "base"], scratch=folder)
    if done.returncode or '"Kernel Name"' not in done.stdout:
        cause = (
            f"ncu {found[0].release} could not read it ({_last_words(done.stdout)}): it is damaged, or newer than that"
        )
        raise InputError(path, f"{cause}. {instead}")
    target = folder / "report.csv"
    target.write_text(done.stdout, encoding="utf-8")
    return target


def _named(local: Path, folder: Path, suffix: str) -> Path:
    """NVIDIA's programs go by the extension, and may write beside their input: show it to them in our own folder."""
    link = folder / f"input{suffix}"
    try:
        link.symlink_to(local.resolve())
    except OSError:
        shutil.copyfile(local, link)
    return link


def _last_words(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip().removesuffix("Exportation error:")]
    return lines[-1][:200] if lines else "it gave no reason"
