"""Containers that hold millions of values in a few flat arrays.

A list of Python objects would be copied into every forked worker, as their reference counts change.
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate


class Blobs:
    """A list of byte strings that can only grow."""

    def __init__(self, values: Sequence[bytes] = ()) -> None:
        self._bytes = bytearray().join(values)
        self._ends = array("q", accumulate(map(len, values), initial=0))

    def append(self, data: bytes) -> None:
        self._bytes += data
        self._ends.append(len(self._bytes))

    def __getitem__(self, index: int) -> bytearray:
        return self._bytes[self._ends[index] : self._ends[index + 1]]


class Texts:
    """A list of strings that can only grow."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._blobs = Blobs([text.encode("utf-8", "surrogatepass") for text in texts])

    def append(self, text: str) -> None:
        self._blobs.append(text.encode("utf-8", "surrogatepass"))

    def __getitem__(self, index: int) -> str:
        return self._blobs[index].decode("utf-8", "surrogatepass")
