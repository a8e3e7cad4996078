"""With `--keep-archives`, this module gathers the outputs of a tar's members into a new tar.

Workers encode the members like any other videos, and leave their outputs in temporary files. The
records wait here until the whole tar is in place, so the manifest never names a member that is not.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from vidprep.compression.job import Job, Outcome, Run
from vidprep.compression.naming import is_kept_member
from vidprep.compression.publish import publish_archive
from vidprep.compression.tar_writing import NewMember, rewrite_tar
from vidprep.errors import VideoError
from vidprep.manifest.records import (
    FAILED,
    OK,
    RETIRED,
    Record,
    SideFileRecord,
    failure,
    new_record,
    time_after,
)
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import archive_kind, enclosing_archives, sample_key
from vidprep.sources.source import Problem, Source
from vidprep.storage.hashing import sha256_of_file
from vidprep.storage.temporary import remove_file_or_folder
from vidprep.text import escape
from vidprep.units import counted


class EarlierArchive(NamedTuple):
    """An EarlierArchive is what earlier runs recorded of one tar in OUT."""

    record: SideFileRecord | None
    members: list[Record]
    is_intact: bool


@dataclass
class _Gathering:
    outcome: Outcome = field(default_factory=Outcome)
    videos: set[str] = field(default_factory=set)
    running: int = 0
    is_damaged: bool = False
    end: tuple[Source, EarlierArchive] | None = None
    """This is set once all members have been found."""


class KeptArchives:
    """KeptArchives takes outcomes on their way to `record`, and holds those of a tar's members."""

    def __init__(self, run: Run, record: Callable[[Outcome], None]) -> None:
        self._run, self._record = run, record
        self._open: dict[str, _Gathering] = {}

    def _archive_of(self, item: Source | Problem) -> str | None:
        if isinstance(item, Source):
            return item.archive if is_kept_member(item, self._run.options.keep_archives) else None
        if self._run.options.keep_archives and item.kind in (
            "damaged-archive",
            "unsafe-member",
            "name-conflict",
        ):
            names = enclosing_archives(f"{item.name}/")
            return next((name for name in names if archive_kind(name) != "zip"), None)
        return None

    def add_found(self, item: Source | Problem, outcome: Outcome, *, has_job: bool) -> None:
        """Take what is settled of a source that has just been found."""
        if (archive := self._archive_of(item)) is None or self._run.options.dry_run:
            self._record(outcome)
            return
        gathering = self._open.setdefault(archive, _Gathering())
        if item.name == archive:
            gathering.is_damaged = True
            self._record(outcome)
            return
        gathering.videos.add(item.name)
        gathering.running += has_job
        gathering.outcome.extend(outcome)

    def add_finished(self, job: Job, outcome: Outcome) -> None:
        if (archive := self._archive_of(job.source)) is None:
            self._record(outcome)
            return
        self._open[archive].outcome.extend(outcome)
        self._open[archive].running -= 1
        self._write_if_ready(archive)

    def end(self, archive: Source, earlier: EarlierArchive) -> None:
        """Take note that all members of an archive have been found."""
        if archive_kind(archive.name) != "zip":
            self._open.setdefault(archive.name, _Gathering()).end = archive, earlier
            self._write_if_ready(archive.name)

    def _write_if_ready(self, name: str) -> None:
        gathering = self._open[name]
        if gathering.running or not gathering.end:
            return
        del self._open[name]
        try:
            if not gathering.is_damaged:  # Half a tar would pass for a whole one.
                self._record(_write(self._run, gathering, *gathering.end))
        except VideoError as error:
            self._run.source.check_reachable()
            self._record(_failed(self._run, name, gathering.end[1], error))
        finally:
            for path in gathering.outcome.unpublished.values():
                remove_file_or_folder(path)


def _failed(run: Run, name: str, earlier: EarlierArchive, error: VideoError) -> Outcome:
    """Return the outcome of a tar that could not be written. An earlier one stays."""
    record = new_record(
        name,
        status=FAILED,
        recipe=run.recipe.digest,
        written=time_after(0),
        error=failure("damaged-archive", error.message),
    )
    return Outcome(failed_redos=[record]) if earlier.is_intact else Outcome([record])


def _left_out(record: Record, culprit: str) -> Record:
    error = failure("sample-left-out", f"{culprit} failed, so its whole sample is left out")
    return replace(
        record,
        status=FAILED,
        output=None,
        after=None,
        error=error,
        written=time_after(record.written),
    )


def _note_offsets(outcome: Outcome, done: dict[str, Record], offsets: dict[str, int]) -> None:
    """Record where each output lies in the new tar, so that a loader can read it directly."""

    def placed(record: Record) -> Record:
        offset = offsets.get(record.source_name)
        return replace(record, output_offset=offset, written=time_after(record.written))

    new = {record.source_name for record in outcome.records}
    earlier = done | {record.source_name: record for record in outcome.refreshed}
    outcome.records = list(map(placed, outcome.records))
    outcome.refreshed = [placed(record) for name, record in earlier.items() if name not in new]


def _write(run: Run, gathering: _Gathering, archive: Source, earlier: EarlierArchive) -> Outcome:
    """Write the tar, unless the one in OUT is still right, and return what is to be recorded."""
    outcome = gathering.outcome
    old = {record.source_name: record for record in earlier.members}
    new = {record.source_name: record for record in outcome.records}
    current = {name: new.get(name) or old.get(name) for name in gathering.videos}
    done = {name: record for name, record in current.items() if record and record.status == OK}
    before = earlier.record
    is_untouched = before and (before.source_bytes, before.source_mtime) == (
        archive.size,
        archive.mtime,
    )
    if old and not current:  # As with the zeros of a download that has only begun.
        raise VideoError("damaged-archive", "it has lost all its videos")
    if outcome.failed_redos and not is_untouched:
        # An earlier video beside its new caption would be a sample that never was.
        warning = f"{archive.name} has changed, but stays as it was, since a video of it failed"
        return Outcome(failed_redos=outcome.failed_redos, warnings=[warning])
    culprits = {sample_key(name): name for name in sorted(current.keys() - done.keys())}
    for name in [name for name in done if sample_key(name) in culprits]:
        outcome.skipped -= name not in new and outcome.skipped > 0
        new[name] = _left_out(done.pop(name), culprits[sample_key(name)])
    if gone := sorted(old.keys() - current.keys()):
        count = counted(len(gone), "video")
        outcome.warnings.append(
            f"{archive.name} loses {count} as its source has, such as {gone[0]}"
        )
    for name in gone:
        new[name] = new_record(name, status=RETIRED, written=time_after(old[name].written))
    outcome.records = [new[name] for name in sorted(new)]
    outcome.refreshed = [record for record in outcome.refreshed if record.source_name in done]
    has_same_members = done.keys() == {name for name, record in old.items() if record.status == OK}
    if earlier.is_intact and is_untouched and has_same_members and done.keys().isdisjoint(new):
        return outcome
    members = {
        name: NewMember(record, outcome.unpublished.get(name)) for name, record in done.items()
    }
    with closing(Fetcher(run.source, run.id)) as fetcher, run.out.temporary_file(run.id) as path:
        offsets, outcome.copied = rewrite_tar(
            fetcher, run, archive.name, members, set(culprits), path
        )
        fetcher.check_unchanged(archive)  # Or the videos of one tar would get another's captions.
        with path.open("rb") as written:
            sha256, size = sha256_of_file(written), path.stat().st_size
        publish_archive(
            run,
            archive.name,
            str(path),
            sha256,
            before,
            has_members=bool(old),
            source_bytes=archive.size,
        )
    _note_offsets(outcome, done, offsets)
    record = SideFileRecord(
        side_file=escape(archive.name),
        source=escape(archive.name),
        written=time_after(before.written if before else 0),
        sha256=sha256,
        source_bytes=archive.size,
        source_mtime=archive.mtime,
        bytes=size,
    )
    outcome.side_files.append(record)
    return outcome
