"""Containers that hold millions of values in a few flat arrays.

A list of Python objects would be copied into every forked worker, as their reference counts change.
"""

import json
import math
import re
from array import array
from collections.abc import Sequence
from typing import Any

_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?|nan|")


class Blobs:
    """A list of byte strings that can only grow."""

    def __init__(self) -> None:
        self._bytes, self._ends = bytearray(), array("q", [0])

    def append(self, data: bytes) -> None:
        self._bytes += data
        self._ends.append(len(self._bytes))

    def __getitem__(self, index: int) -> bytearray:
        return self._bytes[self._ends[index] : self._ends[index + 1]]


class Texts:
    """A list of strings that can only grow."""

    def __init__(self) -> None:
        self._blobs = Blobs()

    def append(self, text: str) -> None:
        self._blobs.append(text.encode("utf-8", "surrogatepass"))

    def __getitem__(self, index: int) -> str:
        return self._blobs[index].decode("utf-8", "surrogatepass")


def _as_text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value)


def flat_column(values: Sequence[Any], *, is_from_text: bool) -> "array[Any] | Texts":
    """Give a list's field one type, so that a batch of it can be collated.

    In a file of text, numbers count as numbers, unless they are spelled like ids, as 007 is.
    """
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    texts = [str(int(value)) if isinstance(value, bool) else _as_text(value) for value in values]
    if any(texts) and (is_from_text or not any(isinstance(value, str) for value in values)):
        if all(map(_WHOLE.fullmatch, texts)):
            return array("q", map(int, texts))
        if all(map(_DECIMAL.fullmatch, texts)):
            return array("d", (float(text) if text else math.nan for text in texts))
    column = Texts()
    for value in values:
        column.append(_as_text(value))
    return column
