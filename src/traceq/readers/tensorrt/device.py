"""The Device Information section of trtexec's log."""

import re
from pathlib import Path

from traceq.records.device import Device
from traceq.records.facts import Fact, LoggedDevice

# No figure here reaches a thousand and has decimals too, so either mark is the decimal one. "Application" came in 8.6.
FIGURE = re.compile(
    r"(?:Application )?(Compute Capability|SMs|Memory Bus Width|Compute Clock Rate|Memory Clock Rate): "
    r"(\d{1,5}(?:[.,]\d{1,9})?)(?: GHz| bits.*)?"
)
SELECTED = "Selected Device: "


class DeviceSection:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name: str | None = None
        self.cells: dict[str, str] = {}

    def feed(self, number: int, level: str, message: str) -> None:
        if level == "V":
            return
        message = message.strip()
        if message.startswith(SELECTED):
            self.name, self.cells = message.removeprefix(SELECTED), {}
        elif self.name and (match := FIGURE.fullmatch(message)):
            self.cells[match[1]] = match[2].replace(",", ".")

    def finish(self) -> list[Fact]:
        if not self.name:
            return []
        bus_bits = int(self.cells.get("Memory Bus Width", "0").replace(".", ""))  # a mark in it groups digits
        device = Device(
            self.name,
            capability=self.cells.get("Compute Capability"),
            sms=round(float(self.cells.get("SMs", 0))) or None,
            clock_hz=self._hertz("Compute Clock Rate") or None,
            bandwidth_bytes_per_s=2 * self._hertz("Memory Clock Rate") * bus_bits // 8 or None,  # on both clock edges
        )
        return [LoggedDevice(self.path, device)]

    def _hertz(self, title: str) -> int:
        return round(float(self.cells.get(title, 0)) * 1e9)
