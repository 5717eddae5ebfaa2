"""The GPUs that an export describes."""

from traceq.readers.sqlite import Database
from traceq.records.device import Device

FIGURES = ("smCount", "clockRate", "memoryBandwidth", "l2CacheSize")
NUMBERS = ("computeMajor", "computeMinor", "isDiscrete", *FIGURES)


def read(db: Database) -> dict[str, Device]:
    """By "device" and, since a process may renumber them, by "pid:device"."""
    present = db.columns("TARGET_INFO_GPU")
    if not {"id", "name"} <= present:
        return {}
    columns = [column for column in NUMBERS if column in present]
    devices = {}
    for gpu, name, *cells in db.rows(f"SELECT {', '.join(['id', 'name', *columns])} FROM TARGET_INFO_GPU"):
        numbers = {column: cell for column, cell in zip(columns, cells, strict=True) if isinstance(cell, int)}
        if name:
            devices[str(gpu)] = _device(str(name), numbers)
    if {"gpuId", "cudaId", "pid"} <= db.columns("TARGET_INFO_CUDA_DEVICE"):
        for gpu, device, pid in db.rows("SELECT gpuId, cudaId, pid FROM TARGET_INFO_CUDA_DEVICE"):
            if str(gpu) in devices:
                devices[f"{pid}:{device}"] = devices[str(gpu)]
    return devices


def _device(name: str, numbers: dict[str, int]) -> Device:
    major, minor = numbers.get("computeMajor"), numbers.get("computeMinor")
    capability = f"{major}.{minor}" if major and minor is not None else None
    sms, clock, bandwidth, l2 = (numbers[column] if numbers.get(column, 0) > 0 else None for column in FIGURES)
    return Device(name, capability, sms, clock, bandwidth, l2, integrated=numbers.get("isDiscrete") == 0)
