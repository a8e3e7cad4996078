"""The records that say what became of each source, and the other lines of a journal."""

import time
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any, TypeVar

import msgspec

from vidprep.errors import VideoError, logger
from vidprep.media.description import Clip, Span, Transform, VideoInfo
from vidprep.sources.file_types import enclosing_archives
from vidprep.sources.source import Problem
from vidprep.text import escape, is_utf8, printable, unescape

T = TypeVar("T")
R = TypeVar("R", bound="Record")

OK = "ok"
FAILED = "failed"
# Only in journals: it takes a key out of the manifest, such as a chunk that no longer exists.
RETIRED = "retired"
PRUNED = "pruned"
"""The kind of error in a record that `prune` retired."""


class Failure(msgspec.Struct, frozen=True):
    """The reason why a video has no output: a fixed short `kind`, and a message."""

    kind: str
    message: str


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """The output or failure of one source or span. See docs/reference/manifest.md."""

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
    lost_audio: bool = False
    archive_bytes: int | None = None
    archive: str | None = None

    @property
    def source_name(self) -> str:
        """The source's path from the source root, with any percent-escaping undone."""
        return unescape(self.source) if self.escaped else self.source

    @property
    def output_name(self) -> str | None:
        """The output's path in the corpus, with any percent-escaping undone, or None."""
        return unescape(self.output) if self.escaped and self.output else self.output

    @property
    def archive_name(self) -> str:
        """The archive that holds the source, or "". Up to 0.3, it is inferred from the path."""
        if self.archive is None:
            return next(iter(enclosing_archives(f"{self.source_name}/")), "")
        return unescape(self.archive) if self.escaped else self.archive


class Done(Record, frozen=True, kw_only=True):
    """The record of an output."""

    output: str
    before: VideoInfo
    after: VideoInfo

    @property
    def output_name(self) -> str:
        return unescape(self.output) if self.escaped else self.output


class Failed(Record, frozen=True, kw_only=True):
    """The record of a source or span that has no output."""

    error: Failure


class Gone(Record, frozen=True, kw_only=True):
    """A journal's line that takes an earlier record out of the manifest."""


class SideFileRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A journal's note of a non-video file copied to OUT, or of a tar written there."""

    side_file: str
    """The file's name in OUT, percent-escaped. As the first JSON key, it marks the line's type."""
    source: str
    """The name in SRC of the file that was copied, or of the tar, percent-escaped."""
    written: float
    sha256: str | None = None
    """SHA-256 of a side file as read from SRC, or of a tar as written to OUT. None once pruned."""
    source_bytes: int | None = None
    source_mtime: float | None = None
    """The mtime of the file in SRC, or for a member of an archive the archive's."""
    bytes: int | None = None
    """The size of a tar that `--keep-archives` wrote, or None for a side file."""
    has_leftovers: bool = False
    """Whether a kept tar holds members that its source has lost, for `prune` to remove."""


class FailedRedo(msgspec.Struct, frozen=True):
    """A journal's note of why a source failed to re-encode, while its earlier outputs stay."""

    failed_redo: str
    """The source's name, percent-escaped. As the first JSON key, it marks the line's type."""
    written: float
    errors: list[tuple[Span | None, Failure]]
    """Each span that failed, with its cause. An empty list withdraws the source's last note."""


SIDE_FILE_START = b'{"side_file":'
FAILED_REDO_START = b'{"failed_redo":'
decode_failed_redo = msgspec.json.Decoder(FailedRedo).decode
decode_side_file = msgspec.json.Decoder(SideFileRecord).decode
_decode_done = msgspec.json.Decoder(Done).decode
_decode_failed = msgspec.json.Decoder(Failed).decode
_decode_gone = msgspec.json.Decoder(Gone).decode


def decode_record(line: bytes) -> Record:
    try:
        return _decode_done(line)
    except msgspec.ValidationError:
        gone = _decode_gone(line)
        return gone if gone.status == RETIRED else _decode_failed(line)


def only_done(records: Iterable[Record]) -> Iterator[Done]:
    return (record for record in records if isinstance(record, Done))


def spelled(name: str, source: str) -> str:
    """Spell a name for the record of `source`: escaped, if the source's name is not UTF-8."""
    return name if is_utf8(source) else escape(name)


def new_record(kind: type[R], source: str, **fields: Any) -> R:
    """Make a record from names as the file system spells them."""
    for key in filter(fields.get, ("output", "reserved")):
        fields[key] = spelled(fields[key], source)
    return kind(source=spelled(source, source), escaped=not is_utf8(source), **fields)


def failure(kind: str, message: str) -> Failure:
    return Failure(kind, printable(message))


def failed_record(
    source: str, span: Span | None, error: VideoError | Problem, after: float, **fields: Any
) -> Failed:
    """Return the record of a failure, dated later than the Unix time `after` so that it wins."""
    why, written = failure(error.kind, error.message), time_after(after)
    return new_record(
        Failed, source, span=span, status=FAILED, error=why, written=written, **fields
    )


def retired(record: Record, **fields: Any) -> Gone:
    """Make the journal line that takes a record out of the manifest."""
    written = time_after(record.written)
    return new_record(
        Gone, record.source_name, span=record.span, status=RETIRED, written=written, **fields
    )


def reserved_name(record: Record) -> str | None:
    """Return the output name that a failed source keeps from an earlier success, unescaped."""
    return unescape(record.reserved) if record.escaped and record.reserved else record.reserved


def parse_lines(
    lines: Iterable[bytes], file: str, decode: Callable[[bytes], T]
) -> Iterator[tuple[T, bytes]]:
    """Yield (decoded value, line) for each line of `file`, and skip those that do not decode."""
    for line in lines:
        try:
            yield decode(line), line
        except (msgspec.DecodeError, UnicodeDecodeError):
            if line.endswith(b"\n") and line.strip():  # A killed run may cut its last line short.
                logger.warning("a damaged line of %s is ignored", file)


def parse_records(lines: Iterable[bytes], file: str) -> Iterator[Record]:
    return map(itemgetter(0), parse_lines(lines, file, decode_record))


def was_found(record: Record) -> bool:
    """Tell whether a record is of a file that existed, as its source mtime or CRC shows."""
    return record.source_mtime is not None or record.source_crc is not None


def clip_step(record: Record) -> Clip | None:
    """Return the `clip` transform of a record, or None if its output is not a clip."""
    first = record.transforms[0] if record.transforms else None
    return first if first and first["op"] == "clip" else None


def requested_span(record: Record) -> Span | None:
    """Return a record's span, or for a clip the segment it was cut from (None: the whole video)."""
    if (step := clip_step(record)) is None:
        return record.span
    return (step["segment"][0], step["segment"][1]) if step["segment"] else None


def time_after(previous: float) -> float:
    """Return the Unix time now, or 1 ms after `previous` if that is later."""
    return round(max(time.time(), previous + 0.001), 6)
