"""Results go to stdout; progress, warnings and errors to stderr; the verdict to the exit status."""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from traceq.common.units import size
from traceq.errors import TraceqError
from traceq.render import json_csv, markdown, terminal
from traceq.render.page import WARNING, Line, Page, printable
from traceq.render.records_page import of_records
from traceq.results import SCHEMA, Note, Result, plain

Format = Literal["table", "json", "csv", "markdown"]
STATUS_OF_VERDICT = {"pass": 0, "fail": 1, "unknown": 3}
WRONG_USE, FAULT, INTERRUPTED = 2, 4, 130
PATIENCE = 0.7  # seconds of work before a progress display is worth its flicker


def emit(text: str) -> bool:
    """False if the reader has left, as `head` does. That changes no exit status."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise TraceqError(f"the output cannot be written: {error.strerror}") from None
        return False
    return True


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def warn(notes: list[Note]) -> None:
    for note in notes:
        if note.is_warning:
            say(f"warning: {note.message}")


def wrote(target: Path, notes: list[Note], format_: Format, detail: str = "") -> None:
    warn(notes)
    about = size(target.stat().st_size)
    if detail:
        about += f", {detail}"
    say(f"Wrote {target} ({about})")
    if format_ == "json":
        emit(json_csv.as_json({"schema": SCHEMA, "file": str(target), "notes": plain(notes)}))


def show(result: Result, page: Callable[[], Page], format_: Format) -> None:
    if format_ == "json":
        emit(json_csv.as_json(result.to_dict()))
    elif format_ == "csv":
        from traceq.render import csv_tables

        emit(csv_tables.draw(result))
    elif format_ == "markdown":  # it is read apart from stderr, so it keeps its warnings
        show_page(page(), format_)
    else:
        show_page([block for block in page() if not (isinstance(block, Line) and block.label == WARNING)], format_)
    warn(result.notes)


def show_page(page: Page, format_: Format) -> None:
    if format_ == "markdown":
        emit(markdown.draw(page))
        return
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    emit(terminal.draw(page, shutil.get_terminal_size((100, 24)).columns, colour))


def show_records(columns: list[str], records: list[json_csv.Record], notes: list[Note], format_: Format) -> None:
    if format_ == "json":
        rows = [{name: record.get(name) for name in columns} for record in records]
        emit(json_csv.as_json({"schema": SCHEMA, "columns": columns, "rows": rows, "notes": plain(notes)}))
    elif format_ == "csv":
        emit(json_csv.as_csv(columns, records))
    else:
        show_page(of_records(columns, records), format_)
    warn(notes)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, once the work has taken a while. Gives the function that says what is being done."""
    doing = "Working"
    displays: list[Any] = []

    def set_doing(text: str) -> None:
        nonlocal doing
        doing = text

    def start() -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def current() -> Spinner:
            spinner.update(text=Text(printable(doing)))
            return spinner

        displays.append(
            Live(
                console=Console(stderr=True),
                transient=True,
                get_renderable=current,
                refresh_per_second=10,
                redirect_stdout=False,
            )
        )
        displays[0].start()

    timer = threading.Timer(PATIENCE, start)
    if sys.stderr.isatty():
        timer.start()
    try:
        yield set_doing
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        for display in displays:
            display.stop()
