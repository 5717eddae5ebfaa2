"""What every result has: notes, a JSON form, and its forms in a notebook."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from traceq.common.file_names import as_text

SCHEMA = 1


def hidden(default: Any) -> Any:
    """A field for traceq's own use, which is no JSON key."""
    return field(default=default, metadata={"hidden": True}, repr=False, compare=False)


def public_fields(kind: Any) -> list[str]:
    return [each.name for each in fields(kind) if not each.metadata.get("hidden")]


def plain(value: Any) -> Any:
    """A result as JSON's types."""
    if is_dataclass(value):
        return {name.rstrip("_"): plain(getattr(value, name)) for name in public_fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Note:
    code: str
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_text(self.message))  # most notes name a file

    @property
    def is_warning(self) -> bool:
        """Warnings are about files that are incomplete or do not belong together."""
        return self.code in (
            "mismatch",
            "poor-fit",
            "cut-short",
            "ignored-file",
            "lost-events",
            "several-runs",
            "other-model",
            "missing-weights",
            "invalid-part",
            "beats-floor",
        )


class Result:
    notes: list[Note]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **plain(self)}
