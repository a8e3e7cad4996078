"""A field may lie inside another, as `clips.start_frame` or `action.0` does."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.table import Row, Table


def _places(value: Any, step: str) -> list[Any]:
    """Return the keys or the indices that one step of a path picks."""
    if isinstance(value, dict):
        return list(value) if step == "*" else [step] * (step in value)
    if isinstance(value, list):
        return [at for at in range(len(value)) if step in ("*", str(at))]
    return []


def _spelled_out(value: Any, steps: Sequence[str]) -> Sequence[str]:
    """A name reaches into each item of a list."""
    is_name = steps[0] != "*" and not steps[0].isdecimal()
    return ["*", *steps] if isinstance(value, list) and is_name else steps


def _found(value: Any, steps: Sequence[str]) -> Iterator[Any]:
    if not steps:
        yield value
        return
    step, *rest = _spelled_out(value, steps)
    for place in _places(value, step):
        yield from _found(value[place], rest)


def _changed(value: Any, steps: Sequence[str], change: Callable[[Any], Any]) -> Any:
    if not steps:
        return change(value)
    step, *rest = _spelled_out(value, steps)
    if places := _places(value, step):
        value = value.copy()
        for place in places:
            value[place] = _changed(value[place], rest, change)
    return value


class Field:
    """A Field is a column, or a path into one whose steps are names, positions from 0, or `*`."""

    def __init__(self, table: Table, name: str) -> None:
        self._steps: list[str] = []
        try:
            self.name = self.column = table.column(name)
        except UsageError:
            head, *self._steps = re.sub(r"\[(\d+|\*)\]", r".\1", name).split(".")
            if not self._steps:
                raise
            self.name, self.column = name, table.column(head)
            if not any(self.values(row) for row in table.rows):
                raise UsageError(f"no row has the field {name!r}") from None

    def values(self, row: Row) -> list[Any]:
        return list(_found(row.get(self.column), self._steps))

    def change(self, row: Row, change: Callable[[Any], Any]) -> None:
        old = row.get(self.column)
        new = _changed(old, self._steps, change)
        if new != old and new == new:  # NaN differs from itself.
            row.set(self.column, new)
