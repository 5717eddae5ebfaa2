"""Why the builder found no tactic for a layer. The error names the layer, and the cause comes before it."""

from dataclasses import replace

from traceq.results import LogEvent

MAX_CAUSES = 20  # of one timing
MAX_LINES = 200  # kept of one layer's failed timings
NEAR = 4  # lines. A log that is not verbose names no layer, so only nearness ties a cause to an error


def layer_name(text: str) -> str:
    """Without the stray spaces and dots that are left where people edit names by hand."""
    text = text.strip()
    if text.startswith("{ForeignNode[") and "]}" in text:
        return text[: text.rindex("]}") + 2]
    return text


class Attempts:
    def __init__(self) -> None:
        self.layer = self.precision = ""
        self._causes: list[LogEvent] = []  # of the timing under way
        self._failed: dict[str, list[LogEvent]] = {}  # by layer: the timings that found no tactic, with their causes

    def start(self, layer: str) -> None:
        self.layer, self._causes = layer, []

    def add_cause(self, event: LogEvent) -> None:
        if not self.layer:
            self._causes = self._causes_near(event.line)[1 - MAX_CAUSES :]
        is_new = not self._causes or self._causes[-1].line != event.line
        if is_new and len(self._causes) < MAX_CAUSES:
            self._causes.append(replace(event, kind="cause", subject=self.layer, detail=self.precision))

    def end(self, timing: LogEvent, failed: bool) -> None:
        if failed:
            lines = self._failed.setdefault(timing.subject, [])
            if len(lines) < MAX_LINES:
                lines += [*self._causes, replace(timing, kind="attempt", detail=self.precision)]
        self._causes = []

    def behind(self, failure: LogEvent) -> list[LogEvent]:
        lines = self._failed.pop(failure.subject, [])  # a later build's failure has lines of its own
        if self.layer == failure.subject:
            lines += self._causes
        elif not self.layer:
            lines += self._causes_near(failure.line)
        return [replace(line, subject=failure.subject) for line in lines]

    def _causes_near(self, line: int) -> list[LogEvent]:
        return self._causes if self._causes and line - self._causes[-1].line <= NEAR else []
