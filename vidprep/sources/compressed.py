"""The compression around a tar: gzip, Zstandard, xz or bzip2."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from itertools import chain
from typing import IO, Any

from vidprep.sources.file_types import START_BYTES, archive_kind_by_start

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSION_ERRORS = (zlib.error, lzma.LZMAError, zstd.ZstdError)
_WINDOW_BITS, _BLOCK = 28, 1 << 17
_TOO_LARGE = f"its compression window is above the limit of {2**_WINDOW_BITS >> 20} MiB; unpack it"


class _PaddedStreams(io.RawIOBase):
    """The content of compressed streams that zeros may follow, as bsdtar writes them to a pipe."""

    def __init__(self, file: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._file, self._new = file, new_decompressor
        self._stream, self._position = self._new(), 0

    readable = seekable = lambda self: True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            data = b""
            if self._stream.eof:
                unread = iter(lambda: self._file.read(_BLOCK), b"")
                blocks = chain([self._stream.unused_data], unread)
                if not (data := next(filter(None, (each.lstrip(b"\0") for each in blocks)), b"")):
                    return 0
                self._stream = self._new()
            elif self._stream.needs_input and not (data := self._file.read(_BLOCK)):
                raise EOFError("its compressed data end too early")
            content = self._stream.decompress(data, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def seek(self, offset: int, whence: int = 0) -> int:
        if (target := offset + (0, self._position)[whence]) < self._position:
            self._file.seek(0)
            self._stream, self._position = self._new(), 0
        while self._position < target and self.read(min(target - self._position, _BLOCK)):
            pass
        return self._position


def decompressed(file: Any) -> Any:
    """Return a buffered file's content as a file, by the compression that its first bytes show."""
    start = file.peek(START_BYTES)[:START_BYTES]
    kind = archive_kind_by_start(start)
    if kind == "tar.zst":
        # The frame's sixth byte has the window, unless the fifth says that there is none.
        if len(start) > 5 and start[0] == 0x28 and not start[4] & 0x20:  # noqa: SIM102
            if 10 + (start[5] >> 3) > _WINDOW_BITS:
                raise OSError(_TOO_LARGE)
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _WINDOW_BITS}
        return io.BufferedReader(_PaddedStreams(file, lambda: zstd.ZstdDecompressor(None, options)))
    if kind == "tar.xz":
        lzma.LZMADecompressor().decompress(start, 1)  # So damage is not blamed on the window.
        try:
            lzma.LZMADecompressor(memlimit=2**_WINDOW_BITS + 2**20).decompress(start, 1)
        except lzma.LZMAError:
            raise OSError(_TOO_LARGE) from None
        return io.BufferedReader(_PaddedStreams(file, lzma.LZMADecompressor))
    if kind == "tar.bz2":
        return bz2.BZ2File(file)
    return gzip.GzipFile(fileobj=file) if kind == "tar.gz" else file


def compressing(file: Any, kind: str | None) -> Any:
    """Return a file whose content goes to `file` as that kind of tar, with reproducible bytes."""
    if kind == "tar.zst":
        return zstd.ZstdFile(file, "w", level=1)
    if kind == "tar.xz":
        return lzma.LZMAFile(file, "w", preset=0)
    if kind == "tar.bz2":
        return bz2.BZ2File(file, "w", compresslevel=1)
    return gzip.GzipFile("", "wb", 1, file, mtime=0) if kind == "tar.gz" else file
