"""The names that a report may have. A command checks its own first, before any time goes into imports or a run."""

from pathlib import Path

from traceq.errors import InputError

PICTURES = (".png", ".svg")
OF_RUN = (".html", *PICTURES, ".perfetto.json", ".folded", ".onnx")
OF_DIFF = (".html", *PICTURES)
OF_CHECK = (".html",)


def format_of(target: Path, formats: tuple[str, ...]) -> str:
    for suffix in formats:
        if target.name.lower().endswith(suffix):
            return suffix
    choices = " or ".join(filter(None, [", ".join(formats[:-1]), formats[-1]]))
    raise InputError(target, f"the output's name says its format, and must end in {choices}")
