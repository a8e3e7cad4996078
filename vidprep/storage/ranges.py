"""A seekable file object over anything that can be read by byte ranges."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

BLOCK = 1 << 20


class _RangeReader(io.RawIOBase):
    def __init__(self, read_range: Callable[[int, int], bytes], size: int, start: bytes) -> None:
        self._read_range, self._size, self._start, self._position = read_range, size, start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(max(0, self._size - self._position)), b""))

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._position + len(buffer))
        data = self._start[self._position : end]
        if not data and end > self._position:
            data = self._read_range(self._position, end)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def ranged_file(read_range: Callable[[int, int], bytes], size: int, start: bytes = b"") -> BinaryIO:
    """Return a seekable file over `read_range(begin, end)`. `start` is its prefetched head."""
    return io.BufferedReader(_RangeReader(read_range, size, start), BLOCK)
