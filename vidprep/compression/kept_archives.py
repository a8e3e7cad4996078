"""With `keep_archives`, the gathering of a tar's outputs and other members into a new tar.

Workers encode the members like any other videos, and leave their outputs in temporary files. The
records wait here until the whole tar is in place, so the manifest never names a member that is not.
"""

import copy
import hashlib
import io
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from vidprep.compression.job import Job, Outcome, RemainingWork, Run
from vidprep.compression.publish import publish_archive
from vidprep.compression.stored import Stored
from vidprep.corpus.naming import name_in_tar
from vidprep.errors import SourceChanged, VideoError, cause
from vidprep.manifest.records import (
    FAILED,
    OK,
    RETIRED,
    Record,
    SideFileRecord,
    failed_record,
    failure,
    retired,
    time_after,
)
from vidprep.sources.archives import SourceFinder
from vidprep.sources.compressed import compressing
from vidprep.sources.fetching import ARCHIVE_ERRORS, Fetcher
from vidprep.sources.file_types import (
    TARS,
    archive_kind,
    enclosing_tar,
    is_video,
    member_name,
    sample_key,
)
from vidprep.sources.source import Problem, Source, SourceRoot
from vidprep.storage.hashing import sha256_of_file
from vidprep.storage.own_files import remove_file_or_folder
from vidprep.text import counted, escape

_FAULTS_IN_ARCHIVES = ("damaged-archive", "unsafe-member", "name-conflict")


class EarlierArchive(NamedTuple):
    """The earlier records of a tar in OUT and of its videos, and whether its size still matches."""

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
    """The source tar, and what earlier runs left of it in OUT. None until it is fully listed."""


class KeptArchives:
    """A buffer that writes each output tar when its videos are done, and then calls `record`."""

    def __init__(self, run: Run, stored: Stored, record: Callable[[Outcome], None]) -> None:
        self._run, self._stored, self._record = run, stored, record
        self._open: dict[str, _Gathering] = {}

    def _archive_of(self, item: Source | Problem) -> str | None:
        if isinstance(item, Source):
            return item.archive if self._run.layout.keeps_in_tar(item) else None
        if self._run.layout.keeps_tars and item.kind in _FAULTS_IN_ARCHIVES:
            return enclosing_tar(f"{item.name}/")
        return None

    def add_found(self, work: RemainingWork) -> None:
        """Record a new source's skips and failures, or hold them if it goes into an output tar."""
        item, job, outcome = work
        if (archive := self._archive_of(item)) is None or self._run.options.dry_run:
            self._record(outcome)
            return
        gathering = self._open.setdefault(archive, _Gathering())
        if item.name == archive:
            gathering.is_damaged = True
            self._record(outcome)
            return
        gathering.videos.add(item.name)
        gathering.running += bool(job)
        gathering.outcome.extend(outcome)

    def add_finished(self, job: Job, outcome: Outcome) -> None:
        if (archive := self._archive_of(job.source)) is None:
            self._record(outcome)
            return
        self._open[archive].outcome.extend(outcome)
        self._open[archive].running -= 1
        self._write_if_ready(archive)

    def end(self, archive: Source) -> None:
        """Note that all of a tar's members are listed, and write its output tar if none is busy."""
        name, index = archive.name, self._stored.index
        if archive_kind(name) in TARS:
            members = [each for each in index.records_from(f"{name}/") if each.status != RETIRED]
            earlier = EarlierArchive(index.side_file(name), members, self._stored.has_tar(name))
            self._open.setdefault(name, _Gathering()).end = archive, earlier
            self._write_if_ready(name)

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
    """Return the Outcome of a tar that could not be written: a failed redo if an old one stays."""
    problem = Problem(name, "damaged-archive", error.message)
    record = failed_record(name, None, problem, 0, recipe=run.recipe.digest)
    return Outcome(failed_redos=[record]) if earlier.is_intact else Outcome([record])


def _left_out(record: Record, culprit: str) -> Record:
    error = failure("sample-left-out", f"{culprit} failed, so its whole sample is left out")
    written = time_after(record.written)
    return replace(record, status=FAILED, output=None, after=None, error=error, written=written)


def _note_places(
    outcome: Outcome, members: dict[str, "_NewMember"], offsets: dict[str, int]
) -> None:
    """Record where each output lies in the new tar, so that a loader can read it directly."""

    def placed(record: Record) -> Record:
        name, written = record.source_name, time_after(record.written)
        output = members[name].output if name in members else record.output
        return replace(record, output=output, output_offset=offsets.get(name), written=written)

    new = {record.source_name for record in outcome.records}
    earlier = {name: member.record for name, member in members.items()}
    earlier |= {record.source_name: record for record in outcome.refreshed}
    outcome.records = list(map(placed, outcome.records))
    outcome.refreshed = [placed(record) for name, record in earlier.items() if name not in new]


def _has_namesakes(fetcher: Fetcher, run: Run, archive: str, gathering: _Gathering) -> bool:
    """Tell whether a tar has two videos such as `K.gif` and `K.mp4`, whose fields must differ."""
    videos = set(gathering.videos)
    if run.options.exclude:  # An excluded video is copied under its own name.
        names = (f"{archive}/{member_name(info.name)}" for info, _ in _members(fetcher, archive))
        videos.update(filter(is_video, names))
    return len({name_in_tar(name, keep_names=False) for name in videos}) < len(videos)


def _write(run: Run, gathering: _Gathering, archive: Source, earlier: EarlierArchive) -> Outcome:
    """Write a tar of outputs, unless the one in OUT is current or must stay. Return the Outcome."""
    outcome = gathering.outcome
    old = {record.source_name: record for record in earlier.members}
    new = {record.source_name: record for record in outcome.records}
    current = {name: new.get(name) or old.get(name) for name in gathering.videos}
    done = {name: record for name, record in current.items() if record and record.status == OK}
    before = earlier.record
    recorded = (before.source_bytes, before.source_mtime) if before else None
    is_untouched = recorded == (archive.size, archive.mtime)
    if old and not current:  # As with the zeros of a download that has only begun.
        raise VideoError("damaged-archive", "it has lost all its videos")
    if outcome.failed_redos and not is_untouched:
        # An earlier video beside its new caption would be a sample that never was.
        warning = f"{archive.name} has changed, but stays as it was, since a video of it failed"
        return Outcome(failed_redos=outcome.failed_redos, warnings=[warning])
    culprits = {sample_key(name): name for name in sorted(current.keys() - done.keys())}
    for name in [name for name in done if sample_key(name) in culprits]:
        if name not in new and outcome.skipped:
            outcome.skipped -= 1
        new[name] = _left_out(done.pop(name), culprits[sample_key(name)])
    if gone := sorted(old.keys() - current.keys()):
        count = counted(len(gone), "video")
        outcome.warnings.append(
            f"{archive.name} loses {count} as its source has, such as {gone[0]}"
        )
    new |= {name: retired(old[name]) for name in gone}
    outcome.records = [new[name] for name in sorted(new)]
    outcome.refreshed = [record for record in outcome.refreshed if record.source_name in done]
    has_same_members = done.keys() == {name for name, record in old.items() if record.status == OK}
    if earlier.is_intact and is_untouched and has_same_members and done.keys().isdisjoint(new):
        return outcome
    with Fetcher(run.source, run.id) as fetcher, run.out.temporary_file() as path:
        keeps_names = run.recipe.keep_names or _has_namesakes(fetcher, run, archive.name, gathering)
        members = {
            name: _NewMember(
                record,
                outcome.unpublished.get(name),
                name_in_tar(record.source, keep_names=keeps_names),
            )
            for name, record in done.items()
        }
        offsets, outcome.copied = _rewrite_tar(
            fetcher, run, archive.name, members, set(culprits), path
        )
        fetcher.check_unchanged(archive)  # Or the videos of one tar would get another's captions.
        with path.open("rb") as written:
            sha256, size = sha256_of_file(written), path.stat().st_size
        publish_archive(run, archive, str(path), sha256, before, has_members=bool(old))
    _note_places(outcome, members, offsets)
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


class _NewMember(NamedTuple):
    """An output for a new tar: from the temporary file `path`, or else from the earlier tar."""

    record: Record
    path: str | None
    output: str
    """Its name in the new tar, as a record spells it."""


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except ARCHIVE_ERRORS as error:
        raise VideoError("damaged-archive", f"it cannot be read again: {cause(error)}") from None


def _open_output(member: _NewMember, earlier: SourceFinder) -> IO[bytes]:
    if member.path:
        return open(member.path, "rb")
    name, after = member.record.output_name or "", member.record.after
    data = earlier.read(found) if (found := earlier.find(name)) else b""
    if not after or hashlib.sha256(data).hexdigest() != after.sha256:
        raise VideoError("damaged-archive", f"{name} in the output has changed; delete that tar")
    return io.BytesIO(data)


def _members(fetcher: Fetcher, name: str) -> Iterator[tuple[tarfile.TarInfo, Any]]:
    """Yield each member of a source's tar, with a function that opens it."""
    with _read_errors():
        stream = fetcher.archive(name, archive_kind(name) or "")
        stream.seek(0)
        with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tar:
            for info in tar:
                yield info, partial(tar.extractfile, info)


def _rewrite_tar(
    fetcher: Fetcher,
    run: Run,
    name: str,
    outputs: dict[str, _NewMember],
    left_out: set[str],
    path: Path,
) -> tuple[dict[str, int], int]:
    """Copy a source tar to `path`, with `outputs` for its videos and no `left_out` sample keys.

    Return each output's byte offset by its source's name, and the number of other files copied.
    """
    offsets, copied = dict[str, int](), 0
    with ExitStack() as stack:
        earlier = stack.enter_context(SourceFinder(SourceRoot(run.out, run.out)))
        file: Any = stack.enter_context(path.open("wb"))
        file = stack.enter_context(compressing(file, archive_kind(name)))
        tar = stack.enter_context(tarfile.open(fileobj=file, mode="w", encoding="utf-8"))
        for original, content in _members(fetcher, name):
            source, info = f"{name}/{member_name(original.name)}", copy.copy(original)
            if source in offsets or (sample_key(source) in left_out and not info.isdir()):
                continue
            if info.issparse():  # Its holes are written as zeros.
                info.type, info.pax_headers = tarfile.REGTYPE, {}
            if output := outputs.get(source):
                assert output.record.after
                base = posixpath.basename(
                    replace(output.record, output=output.output).output_name or ""
                )
                info.name = posixpath.join(posixpath.dirname(info.name), base)
                info.size = output.record.after.bytes
                info.pax_headers = {
                    k: v for k, v in info.pax_headers.items() if k not in ("path", "size")
                }
                with _open_output(output, earlier) as data:
                    tar.addfile(info, data)
                offsets[source] = tar.offset - info.size - -info.size % tarfile.BLOCKSIZE
                continue
            with _read_errors():
                whole = io.BytesIO(content().read()) if info.isreg() else None
                target = f"{name}/{member_name(info.linkname)}"
                if info.islnk() and sample_key(target) in left_out:  # The link would lead nowhere.
                    whole = io.BytesIO(content().read())
                    info.type, info.linkname, info.size = tarfile.REGTYPE, "", len(whole.getvalue())
            tar.addfile(info, whole)
            copied += not info.isdir()
    if offsets.keys() != outputs.keys():
        raise SourceChanged
    return offsets, copied
