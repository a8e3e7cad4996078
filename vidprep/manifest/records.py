"""A record says what became of one source, or of one span of it."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from vidprep.media.description import Span, Transform, VideoInfo
from vidprep.text import escape, is_utf8, printable, unescape

T = TypeVar("T")
logger = logging.getLogger("vidprep")

OK = "ok"
FAILED = "failed"
# Only in journals: it takes a key out of the manifest, such as a chunk that no longer exists.
RETIRED = "retired"
PRUNED = "pruned"
"""A record that `prune` retired has this kind of error."""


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
    source_sha256: str | None = None
    written: float = 0.0
    cpu_seconds: float | None = None
    strict: bool = False
    transforms: list[Transform] = []
    before: VideoInfo | None = None
    after: VideoInfo | None = None
    source_frames: list[int] | None = None
    start_offset: float | None = None
    warnings: list[str] = []
    error: Failure | None = None
    reserved: str | None = None
    output_offset: int | None = None
    source_times: list[float] | None = None
    archive_mtime: float | None = None

    def is_of_archive(self, mtime: float) -> bool:
        """Tell whether a member's record was made from the archive that has this mtime."""
        if self.archive_mtime is None:  # Releases up to 0.2 did not record it.
            return mtime <= self.written
        return mtime == self.archive_mtime

    @property
    def source_name(self) -> str:
        """Return `source` as the file system spells it."""
        return unescape(self.source) if self.escaped else self.source

    @property
    def output_name(self) -> str | None:
        """Return `output` as the file system spells it."""
        return unescape(self.output) if self.escaped and self.output else self.output


class SideFileRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A SideFileRecord says what `--copy-other` last copied. Only the journals hold these."""

    side_file: str
    """This is the copy's name in OUT. It comes first, so that it marks the line."""
    source: str
    """Both names are always percent-escaped."""
    written: float
    sha256: str | None = None
    """This is the hash of the source as it was copied, or None once the copy is pruned."""
    source_bytes: int | None = None
    source_mtime: float | None = None
    """For a member of an archive, this is the archive's."""
    bytes: int | None = None
    """A tar that `--keep-archives` wrote has such a record too, with its own size and hash."""


class FailedRedo(msgspec.Struct, frozen=True):
    """A journal's note of why a source that keeps earlier outputs could not be redone."""

    failed_redo: str
    """The source's name, percent-escaped. It comes first, so that it marks the line."""
    written: float
    errors: list[tuple[Span | None, Failure]]
    """Each span that failed, with its cause. An empty list withdraws the source's last note."""


SIDE_FILE_START = b'{"side_file":'
FAILED_REDO_START = b'{"failed_redo":'
decode_failed_redo = msgspec.json.Decoder(FailedRedo).decode
decode_side_file = msgspec.json.Decoder(SideFileRecord).decode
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


def parse_lines(
    lines: Iterable[bytes], file: str, decode: Callable[[bytes], T]
) -> Iterator[tuple[T, bytes]]:
    """Yield each record of a JSON Lines file with its line, and pass over damaged lines."""
    for line in lines:
        try:
            yield decode(line), line
        except (msgspec.DecodeError, UnicodeDecodeError):
            if line.endswith(b"\n") and line.strip():  # A killed run may cut its last line short.
                logger.warning("a damaged line of %s is ignored", file)


def parse_records(lines: Iterable[bytes], file: str) -> Iterator[Record]:
    return (record for record, _ in parse_lines(lines, file, decode_record))


def was_found(record: Record) -> bool:
    """Tell a record of a file that was found from one of a listed name, a folder or an archive."""
    return record.source_mtime is not None or record.source_crc is not None


def clip_step(record: Record) -> Transform | None:
    """Return the first of a record's transforms if it says that the output is a clip."""
    first = record.transforms[0] if record.transforms else None
    return first if first and first["op"] == "clip" else None


def requested_span(record: Record) -> Span | None:
    """Return the segment that a clip was cut from, or None for a whole video; else its own span."""
    if (step := clip_step(record)) is None:
        return record.span
    return (step["segment"][0], step["segment"][1]) if step["segment"] else None


def time_after(previous: float) -> float:
    """Return a time for a record that outranks an earlier one, even if our clock is behind."""
    return round(max(time.time(), previous + 0.001), 6)
