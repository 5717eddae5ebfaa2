"""Which fields of a result are public, and their JSON form."""

from collections.abc import Mapping
from dataclasses import field, fields, is_dataclass
from typing import Any


def hidden(default: Any) -> Any:
    """A field for traceq's own use, which is no JSON key."""
    return field(default=default, metadata={"hidden": True}, repr=False, compare=False)


def public_fields(kind: Any) -> list[str]:
    return [member.name for member in fields(kind) if not member.metadata.get("hidden")]


def plain(value: Any) -> Any:
    """A result as JSON's types."""
    if is_dataclass(value):
        return {name.rstrip("_"): plain(getattr(value, name)) for name in public_fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value
