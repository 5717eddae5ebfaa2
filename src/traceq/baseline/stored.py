"""Typed access to a JSON object of a baseline. Anything unexpected raises ValueError."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
MAX_INTEGER = 1 << 63


class Stored:
    def __init__(self, value: object) -> None:
        self.values: dict[str, Any] = _checked(value, dict)

    def required(self, key: str, kind: type[T]) -> T:
        if key not in self.values:
            raise ValueError(f"{key} is missing")
        return _checked(self.values[key], kind)

    def optional(self, key: str, kind: type[T]) -> T | None:
        return None if self.values.get(key) is None else self.required(key, kind)

    def defaulted(self, key: str, default: T) -> T:
        return self.required(key, type(default)) if key in self.values else default

    def word(self, key: str, words: tuple[T, ...], default: T | None = None) -> T:
        value: Any = self.values.get(key, default)
        if value not in words:
            raise ValueError(f"there is no {key} {str(value)[:40]}")
        return value

    def optional_word(self, key: str, words: tuple[T, ...]) -> T | None:
        return None if self.values.get(key) is None else self.word(key, words)

    def words(self, key: str, words: tuple[T, ...]) -> tuple[T, ...]:
        return tuple(Stored({key: item}).word(key, words) for item in self.items(key, str))

    def items(self, key: str, kind: type[T]) -> tuple[T, ...]:
        return tuple(_checked(item, kind) for item in self.defaulted(key, list[Any]()))

    def child(self, key: str, read: Callable[["Stored"], T]) -> T | None:
        return None if self.values.get(key) is None else read(Stored(self.values[key]))

    def children(self, key: str) -> list["Stored"]:
        return [Stored(item) for item in self.items(key, dict)]


def _checked(value: Any, kind: type[T]) -> T:
    fits = type(value) is kind or (kind is float and type(value) is int)
    if not fits or (kind is int and not 0 <= value < MAX_INTEGER):
        raise ValueError(f"unexpected value {str(value)[:40]}")
    return value
