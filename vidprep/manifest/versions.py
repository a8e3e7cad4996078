"""Decides whether a source has changed since it was recorded."""

from collections.abc import Callable
from typing import Literal

import msgspec

from vidprep.manifest.records import Record, SideFileRecord
from vidprep.sources.source import Source
from vidprep.storage.store import Stat

Change = Literal["same", "unsure", "changed"]


class Version(msgspec.Struct, frozen=True, gc=False):
    """What is known of a source's content at one time. None stands for an unknown fact."""

    size: int | None
    mtime: float | None
    crc: int | None = None
    archive_mtime: float | None = None
    archive_size: int | None = None
    sha256: str | None = None


def compare(recorded: Version, found: Version) -> Change:
    """Tell whether a source has changed. If only mtimes differ, a hash is needed to know."""
    if recorded.crc != found.crc or recorded.size not in (found.size, None):
        return "changed"
    if recorded.sha256 and found.sha256:
        return "same" if recorded.sha256 == found.sha256 else "changed"
    # Programs that write archives often give every member a constant mtime.
    is_same_archive = found.archive_mtime is None or (
        recorded.archive_mtime == found.archive_mtime
        and recorded.archive_size in (found.archive_size, None)
    )
    return "same" if is_same_archive and recorded.mtime == found.mtime else "unsure"


def found_version(source: Source, sha256: str | None = None) -> Version:
    if not source.archive or (source.kind == "zip" and not source.images):  # A zip has CRCs.
        return Version(source.size, source.mtime, source.crc, None, None, sha256)
    archive = source.archive_mtime, source.archive_size
    return Version(source.size, source.mtime, source.crc, *archive, sha256)


def recorded_version(record: Record) -> Version:
    size = record.before.bytes if record.before else None
    archive = record.archive_mtime, record.archive_bytes
    return Version(size, record.source_mtime, record.source_crc, *archive, record.source_sha256)


def copied_version(record: SideFileRecord) -> Version:
    return Version(record.source_bytes, record.source_mtime)


def has_same_archive(record: Record, stat: Callable[[str], Stat | None]) -> bool:
    """Tell whether a record's source is in an unchanged archive, and so need not be read."""
    found = stat(archive) if (archive := record.archive_name) else None
    recorded = Version(record.archive_bytes, record.archive_mtime)
    return found is not None and compare(recorded, Version(*found)) == "same"
