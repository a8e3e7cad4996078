"""Dotted paths to the values that are nested in a column, such as `clips.start_frame`."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.table import Row, Table


class Step(NamedTuple):
    """One key or index on the way from a column's value to a value nested in it."""

    place: Any
    is_one_of_all: bool
    """Whether the path takes every item here, as `*` does, and not just this one."""


FieldPath = tuple[Step, ...]


def parsed_cell(value: Any) -> Any:
    """Return the list or dict that a text cell spells as JSON or Python, or else the value."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "(", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return parse(value.strip())
    return value


def texts_in(value: Any) -> Iterator[str]:
    """Yield the strings in a cell, however deeply they are nested."""
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def _next_steps(value: Any, names: Sequence[str]) -> tuple[list[Step], Sequence[str]]:
    """Return the steps into a value that a dotted path takes, and the names left after them."""
    name, rest = names[0], names[1:]
    if isinstance(value, dict) and name != "*":
        return [Step(name, False)] if name in value else [], rest
    if isinstance(value, dict):
        return [Step(key, True) for key in value], rest
    if not isinstance(value, list | tuple):
        return [], rest
    if name.isdecimal():
        return [Step(int(name), False)] if int(name) < len(value) else [], rest
    # Any other name reaches into each item of a list.
    return [Step(at, True) for at in range(len(value))], rest if name == "*" else names


def _found(
    value: Any, names: Sequence[str], path: FieldPath = ()
) -> Iterator[tuple[Any, FieldPath]]:
    if not names:
        yield value, path
        return
    steps, rest = _next_steps(value, names)
    for step in steps:
        yield from _found(value[step.place], rest, (*path, step))


def _copy(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def _changed(value: Any, names: Sequence[str], change: Callable[[Any], Any]) -> Any:
    if not names:
        return change(value)
    steps, rest = _next_steps(value, names)
    if steps:
        value = _copy(value)
    for step in steps:
        value[step.place] = _changed(value[step.place], rest, change)
    return value


def narrowed(value: Any, paths: Sequence[FieldPath]) -> Any:
    """Return a copy of a value in which each list on these paths holds only the item on them."""
    if not (paths := [path for path in paths if path]):
        return value
    inner = {
        place: narrowed(value[place], [path[1:] for path in paths if path[0].place == place])
        for place in {path[0].place for path in paths}
    }
    if paths[0][0].is_one_of_all:
        return inner if isinstance(value, dict) else list(inner.values())
    value = _copy(value)
    for place, item in inner.items():
        value[place] = item
    return value


class Field:
    """A column, or a dotted path into one whose steps are names, positions from 0, or `*`."""

    def __init__(self, table: Table, name: str) -> None:
        self._names: list[str] = []
        try:
            self.name = self.column = table.column(name)
        except UsageError:
            head, *self._names = re.sub(r"\[(\d+|\*)\]", r".\1", name).split(".")
            if not self._names:
                raise
            self.name, self.column = name, table.column(head)
            if not any(self.values(row) for row in table.rows):
                raise UsageError(f"no row has the field {name!r}") from None

    def found(self, row: Row) -> list[tuple[Any, FieldPath]]:
        """Return each of the field's values in a row, with the path to it from the column."""
        value = row.get(self.column)
        return list(_found(parsed_cell(value), self._names)) if self._names else [(value, ())]

    def values(self, row: Row) -> list[Any]:
        return [value for value, _ in self.found(row)]

    def change(self, row: Row, change: Callable[[Any], Any]) -> None:
        """Replace each of the field's values in a row by what `change` returns for it."""
        old = parsed_cell(row.get(self.column))
        new = _changed(old, self._names, change)
        if new != old and new == new:  # NaN differs from itself.
            row.set(self.column, new)
