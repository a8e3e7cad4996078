"""A record says what became of one source, or of one span of it."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from vidprep.media.description import Span, Transform, VideoInfo
from vidprep.text import escape, is_utf8, printable, unescape

logger = logging.getLogger("vidprep")

OK = "ok"
FAILED = "failed"
# Only in journals: it takes a key out of the manifest, such as a chunk that no longer exists.
RETIRED = "retired"


class Failure(msgspec.Struct, frozen=True):
    """A Failure says why a video has no output."""

    kind: str
    message: str


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A Record is one line of the manifest. docs/manifest.md describes each field."""

    source: str
    output: str | None = None
    status: str
    span: Span | None = None
    escaped: bool = False
    recipe: str = ""
    source_mtime: float | None = None
    source_crc: int | None = None
    written: float = 0.0
    cpu_seconds: float | None = None
    strict: bool = False
    transforms: list[Transform] = []
    before: VideoInfo | None = None
    after: VideoInfo | None = None
    source_frames: list[int] | None = None
    warnings: list[str] = []
    error: Failure | None = None
    reserved: str | None = None

    @property
    def source_name(self) -> str:
        """Return `source` as the file system spells it."""
        return unescape(self.source) if self.escaped else self.source

    @property
    def output_name(self) -> str | None:
        """Return `output` as the file system spells it."""
        return unescape(self.output) if self.escaped and self.output else self.output


decode_record = msgspec.json.Decoder(Record).decode


def new_record(
    source: str, *, output: str | None = None, reserved: str | None = None, **fields: Any
) -> Record:
    """Make a record from names as the file system spells them, escaping any that are not UTF-8."""
    if is_utf8(source):
        return Record(source=source, output=output, reserved=reserved, **fields)
    output, reserved = output and escape(output), reserved and escape(reserved)
    return Record(source=escape(source), output=output, reserved=reserved, escaped=True, **fields)


def failure(kind: str, message: str) -> Failure:
    return Failure(kind, printable(message))


def reserved_name(record: Record) -> str | None:
    """Return the record's `reserved` name as the file system spells it."""
    return unescape(record.reserved) if record.escaped and record.reserved else record.reserved


def parse_records(lines: Iterable[bytes], file: str) -> Iterator[tuple[Record, bytes]]:
    """Yield each record of a JSON Lines file with its line, and pass over damaged lines."""
    for line in lines:
        try:
            yield decode_record(line), line
        except (msgspec.DecodeError, UnicodeDecodeError):
            if line.endswith(b"\n") and line.strip():  # A killed run may cut its last line short.
                logger.warning("a damaged line of %s is ignored", file)
