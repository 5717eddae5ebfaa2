"""A log of TensorRT or trtexec. Takes off each line's prefix, and hands the message to the reader of each part."""

import re
from collections import Counter
from pathlib import Path

from traceq.readers.tensorrt.build_log import Build
from traceq.readers.tensorrt.device import DeviceSection
from traceq.readers.tensorrt.layer_list import LayerList
from traceq.readers.tensorrt.setup import Setup
from traceq.readers.tensorrt.tables import ProfileTable, Summary
from traceq.readers.text.lines import LineReader, cut_short
from traceq.records.facts import Fact, Remark
from traceq.results import Note

PREFIX = re.compile(r"\[([IVWEF])\] ?(?:\[TRT\] ?)?|\[TensorRT\] ([IVWE])[A-Z_]{3,13}: |\d +([IVWE])[A-Z]{3,6}\] ")
PREFIX_WITHIN = 160  # characters of the start of a line
ONCE_A_RUN = ("=== Profile (", "=== Performance summary")


class TrtLog(LineReader):
    TRIGGERS = (
        *("[TRT]", "[TensorRT", "TensorRT.trtexec", "TensorRT version: ", "] [I] ", "] [E] ", "[I] ==="),
        *("=== Profile (", "=== Performance summary", "GPU Compute Time: ", "Avg.(ms)", "Avg. Time (ms)"),
        *(", LayerType: ", "Engine Layer Information", "Timing Runner: ", "Could not find any implementation"),
    )

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.parts = (Build(path), LayerList(path), ProfileTable(path), Summary(path), DeviceSection(path), Setup(path))
        self.running = False
        self.titles: Counter[str] = Counter()

    def feed(self, number: int, line: str) -> None:
        level = ""
        if prefix := PREFIX.search(line, 0, PREFIX_WITHIN):
            level, line = prefix[prefix.lastindex or 0], line[prefix.end() :]
        elif "&&&& " in line:
            self.running = "&&&& RUNNING" in line
        if line.startswith(ONCE_A_RUN):
            self.titles[line[:9]] += 1
        for part in self.parts:
            part.feed(number, level, line)

    def finish(self, ends_in_newline: bool) -> list[Fact]:
        facts = [fact for part in self.parts for fact in part.finish()]
        if (runs := max(self.titles.values(), default=0)) > 1:
            message = f"{self.path.name} holds {runs} runs of trtexec, and only the last is used. Split the file."
            facts.append(Remark(self.path, Note("several-runs", message)))
        if facts and self.running:
            facts.append(cut_short(self.path, "before trtexec's last line"))
        return facts
