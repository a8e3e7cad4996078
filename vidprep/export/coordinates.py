"""The mapping of pixel coordinates from a source's picture to its output's."""

import re
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from vidprep.errors import UsageError
from vidprep.export.frames import NamedFields, is_absent
from vidprep.lists.formats import errors_prefixed
from vidprep.lists.paths import Field
from vidprep.lists.table import Row, Table, column_key
from vidprep.manifest.records import Done
from vidprep.settings import option

_LENGTH = re.compile(r"(.*[._])?(w|h|width|height)")


class Axis(NamedTuple):
    """The mapping of one axis of the picture: a position `x` goes to `x * scale + offset`."""

    scale: float = 1
    offset: float = 0


def axes(record: Done) -> tuple[Axis, Axis]:
    """Return how x and y of the source, as it is shown, map to the output."""
    whole = record.before.width, record.before.height
    sizes, stored = whole, [Axis(), Axis()]
    turn, is_mirrored = 0, False
    for step in record.transforms:
        if step["op"] == "vf":
            raise UsageError("its video went through vf, so its coordinates cannot be mapped")
        if step["op"] == "crop" or step["op"] == "scale" or step["op"] == "pad":
            new, place = (step["width"], step["height"]), (step.get("x", 0), step.get("y", 0))
            for at, (scale, offset) in enumerate(stored):
                factor = new[at] / sizes[at] if step["op"] == "scale" else 1
                shift = -place[at] if step["op"] == "crop" else place[at]
                stored[at] = Axis(scale * factor, offset * factor + shift)
            sizes = new
        elif step["op"] == "rotate":
            turn = step["clockwise"]
        is_mirrored |= step["op"] == "mirror"

    def shown(at: int, *, is_reversed: bool) -> Axis:
        scale, offset = stored[at]
        return Axis(scale, sizes[at] - whole[at] * scale - offset if is_reversed else offset)

    across = 1 if turn in (90, 270) else 0
    x = shown(across, is_reversed=(turn in (90, 180)) != is_mirrored)
    return x, shown(1 - across, is_reversed=turn in (180, 270))


def _mapped(axis: Axis, value: Any) -> Any:
    """Map a coordinate, or each of a list. It keeps its type, and -1 stays, meaning none."""
    if isinstance(value, list | tuple):
        return [_mapped(axis, item) for item in value]
    if value in (None, "") or value != value or is_absent(value) or axis == Axis():
        return value
    with suppress(ValueError, TypeError, OverflowError):
        exact = float(value) * axis.scale + axis.offset
        new = round(exact) if re.fullmatch(r"[-+]?\d+", str(value)) else round(exact, 2)
        return str(new) if isinstance(value, str) else new
    raise UsageError(f"{value!r:.60} is not a number of pixels")


class CoordinateColumns:
    """The fields that the user named as pixel coordinates. A width or a height is only scaled."""

    def __init__(self, table: Table, fields: NamedFields) -> None:
        if bool(fields.x) != bool(fields.y):
            raise UsageError(f"{option('x_columns')} and {option('y_columns')} go together")
        self._by_axis = [[Field(table, name) for name in names] for names in (fields.x, fields.y)]
        self.fields = [field for axis_fields in self._by_axis for field in axis_fields]
        if len({field.name for field in self.fields}) < len(self.fields):
            raise UsageError("a field is named twice as a coordinate")

    def update(self, row: Row, record: Done) -> None:
        for axis, axis_fields in (
            zip(axes(record), self._by_axis, strict=True) if self.fields else ()
        ):
            for field in axis_fields:
                is_length = _LENGTH.fullmatch(column_key(field.name))
                with errors_prefixed(field.name):
                    field.change(row, partial(_mapped, Axis(axis.scale) if is_length else axis))
