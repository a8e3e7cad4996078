"""With `keep_archives`, the gathering of a tar's outputs and other members into a new tar.

Workers encode the members like any other videos, and leave their outputs in temporary files. The
records wait here until the whole tar is in place, so the manifest never names a missing member.
"""

import copy
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import IO, Any

from msgspec.structs import asdict

from vidprep.compression.commit import Commit, apply, check_spelling
from vidprep.compression.job import Outcome, Run, Work, joined
from vidprep.compression.rules import Facts, Present, plan, settle
from vidprep.compression.stored import Stored
from vidprep.compression.tars import Member, members_of, placed_in_tar, write_tar
from vidprep.corpus.naming import name_in_tar
from vidprep.errors import SourceChanged, VideoError
from vidprep.manifest.records import (
    FAILED,
    Done,
    Failed,
    SideFileRecord,
    failed_record,
    failure,
    retired,
    time_after,
)
from vidprep.manifest.versions import Version, compare, copied_version
from vidprep.settings import option
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import TARS, archive_kind, is_video, sample_key
from vidprep.sources.source import ArchiveEnd, Problem, Source, SourceRoot
from vidprep.sources.unfinished import doubt_of_copy
from vidprep.storage.hashing import sha256_in, sha256_of_file
from vidprep.storage.own_files import remove_file_or_folder
from vidprep.text import escape


@dataclass
class _Gathering:
    """What has been seen so far of one source tar."""

    outcomes: list[Outcome] = field(default_factory=list)
    videos: set[str] = field(default_factory=set)
    running: set[str] = field(default_factory=set)
    is_damaged: bool = False
    end: ArchiveEnd | None = None


def pack_tars(run: Run, stored: Stored, finished: Iterable[Work]) -> Iterator[Work]:
    """Hold back the outcomes of each tar's videos, and yield them together once it is written."""
    tars: dict[str, _Gathering] = {}
    for work in finished:
        item, job, outcome = work
        name = item.name if isinstance(item, ArchiveEnd) else item.archive if item else ""
        if item is None or archive_kind(name) not in TARS:
            yield work
            continue
        tar = tars.setdefault(name, _Gathering())
        if isinstance(item, ArchiveEnd):
            tar.end = item
        elif item.name == name:  # Half a tar would pass for a whole one.
            tar.is_damaged = True
            yield work
        elif isinstance(item, Problem) or item.is_video:
            tar.videos.add(item.name)
            tar.outcomes.append(outcome)
            (tar.running.add if job else tar.running.discard)(item.name)
            yield work._replace(outcome=Outcome())
        if (end := tar.end) and not tar.running:
            gathered = joined(tars.pop(name).outcomes)
            try:
                if not tar.is_damaged:
                    yield Work(end, None, _Tar(run, stored, end, tar.videos, gathered).conclude())
            finally:
                for _, path in gathered.unpublished:
                    remove_file_or_folder(path)


def _left_out(record: Done, why: str) -> Failed:
    error, written = failure("sample-left-out", why), time_after(record.written)
    changes = {"status": FAILED, "output": None, "after": None, "error": error, "written": written}
    fields: dict[str, Any] = asdict(record) | changes
    return Failed(**fields)


class _Tar:
    """One source tar whose videos are done, and what earlier runs left of it in OUT."""

    def __init__(
        self, run: Run, stored: Stored, source: ArchiveEnd, videos: set[str], outcome: Outcome
    ) -> None:
        self._run, self._source, self._name, self._outcome = run, source, source.name, outcome
        self._record = stored.index.side_file(source.name)
        self._is_intact = stored.has_tar(source.name)
        self._videos, self._paths = videos, dict(outcome.unpublished)
        earlier = stored.index.records_from(f"{source.name}/")
        self._old = {each.source_name: each for each in earlier if isinstance(each, Done)}
        self._new = {record.source_name: record for record in outcome.records}
        confirmed = {each.source_name: each for each in outcome.notes if isinstance(each, Done)}
        latest = self._old | confirmed | self._new
        self._done = {name: each for name in videos if isinstance(each := latest.get(name), Done)}
        self._culprits = {sample_key(name): name for name in sorted(videos - self._done.keys())}
        """The failed video of each sample that has one."""

    def conclude(self) -> Outcome:
        """Write the tar, unless the one in OUT is current or must stay, and return the Outcome."""
        name, old, outcome = self._name, self._record, self._outcome
        change = compare(copied_version(old), Version(*self._source.stat)) if old else "changed"
        step = plan(change, is_current=self._is_intact)
        left_out = [each for each in self._done if sample_key(each) in self._culprits]
        loses_video = self._is_intact and not self._old.keys().isdisjoint(left_out)
        # An earlier video must not be paired with its new caption.
        has_earlier_video = bool(outcome.failed_redos) and step != "skip"
        facts = Facts("ours", is_doubted=loses_video, partner_stays=has_earlier_video)
        if settle(facts, overwrite=self._run.options.overwrite) == "keep":
            failures = outcome.failed_redos or [r for r in outcome.records if isinstance(r, Failed)]
            warning = f"{name} has changed, but stays as it was, since one of its videos failed"
            return Outcome(failed_redos=failures, warnings=[warning])
        for each in left_out:
            why = f"{self._culprits[sample_key(each)]} failed, so its whole sample is left out"
            self._new[each] = _left_out(self._done.pop(each), why)
        skipped = sum(each not in self._paths for each in self._done) - len(outcome.failed_redos)
        records = [self._new[each] for each in sorted(self._new)]
        outcome = Outcome(records, outcome.failed_redos, skipped)
        has_same_videos = self._done.keys() == self._old.keys() & self._videos
        if step == "skip" and has_same_videos and self._done.keys().isdisjoint(self._paths):
            return outcome
        try:
            return self._write(outcome)
        except VideoError as error:
            self._run.source.check_reachable()
            # A later run that writes the tar retires only a "damaged-archive" failure.
            kind = error.kind if self._is_intact else "damaged-archive"
            problem = Problem(name, kind, error.message)
            record = failed_record(name, None, problem, 0, recipe=self._run.recipe.digest)
            return Outcome(failed_redos=[record]) if self._is_intact else Outcome([record])

    def _present(self) -> Present:
        old, stat = self._record, self._run.out.stat(self._name)
        if stat is None:
            return "nothing"
        if not (old and old.sha256):
            return "ours" if self._old else "foreign"
        is_cut = stat.size < (old.bytes or 0)  # A truncated tar is ours to write again.
        return "ours" if is_cut or sha256_in(self._run.out, self._name) == old.sha256 else "foreign"

    def _write(self, outcome: Outcome) -> Outcome:
        run, name, present = self._run, self._name, self._present()
        if present == "foreign":
            check_spelling(run.out, name)
        is_kept = settle(Facts(present), overwrite=run.options.overwrite) == "keep"
        with (
            Fetcher(run.source, run.id) as source,
            Fetcher(SourceRoot(run.out, run.out)) as out,
            run.out.temporary_file() as path,
        ):
            earlier = {}
            with suppress(VideoError):
                if present == "ours" or is_kept:
                    earlier = {member.name: member for member in members_of(out, name)}
            members, outputs, leftovers = self._members(members_of(source, name), earlier)
            offsets, sha256 = write_tar(path, name, members)
            # If the source tar was replaced meanwhile, its captions may not match these videos.
            source.check_unchanged(Source(name, *self._source.stat))
            # An unrecorded tar with exactly these bytes is from a run that was killed.
            if is_kept and sha256_in(run.out, name) != sha256:
                message = f"{name} in the output is not as vidprep wrote it; delete it"
                raise VideoError("name-conflict", f"{message}, or see {option('overwrite', True)}")
            record = SideFileRecord(
                side_file=escape(name),
                source=escape(name),
                written=time_after(self._record.written if self._record else 0),
                sha256=sha256,
                source_bytes=self._source.stat.size,
                source_mtime=self._source.stat.mtime,
                bytes=path.stat().st_size,
                has_leftovers=bool(leftovers),
            )
            apply(Commit({name: str(path)}), run.out, run.source)
        placed = {
            each: placed_in_tar(old, outputs[each], offsets)
            for each, old in (self._old | self._done).items()
            if each in outputs
        }
        records = [placed.pop(each.source_name, each) for each in outcome.records]
        lost = self._old.keys() - self._videos - outputs.keys()  # The earlier tar lacks them too.
        records += [retired(self._old[each]) for each in lost]
        others = offsets.keys() - outputs.values() - leftovers
        return outcome._replace(records=records, notes=[*placed.values(), record], copied=[*others])

    def _members(
        self, found: list[Member], earlier: dict[str, Member]
    ) -> tuple[list[Member], dict[str, str], set[str]]:
        """Return the new tar's members, each video's name in it, and the names gone from SRC."""
        names = {member.name for member in found}
        if not names >= self._done.keys():
            raise SourceChanged
        renewed = {old.output_name for name, old in self._old.items() if name in names}
        side_files = {name: member for name, member in earlier.items() if name not in renewed}
        leftovers = {name: member for name, member in side_files.items() if name not in names}
        outputs, gone = self._output_names(names, set(leftovers))
        orphaned = set(map(sample_key, gone)) - set(map(sample_key, outputs))
        members, seen = [], set[str]()
        for member in found:
            is_left_out = sample_key(member.name) in self._culprits and not member.info.isdir()
            if is_left_out or member.name in seen:
                continue
            if member.name in outputs:
                seen.add(member.name)
                member = self._output(member, outputs[member.name], earlier)
            elif sample_key(member.name) in orphaned:  # It must match the video that stays.
                if member.name not in side_files:
                    continue
                member = earlier[member.name]
            elif member.name in side_files and member.info.isreg():
                member = member._replace(open=partial(self._checked, member, earlier[member.name]))
            members.append(member)
        # A sample's members must stay together.
        last = {sample_key(member.name): at for at, member in enumerate(members)}
        places = [(last.get(sample_key(name), len(members)), leftovers[name]) for name in leftovers]
        ordered = sorted([*enumerate(members), *places], key=itemgetter(0))
        return [member for _, member in ordered], outputs | gone, set(leftovers)

    def _output_names(
        self, found: set[str], leftovers: set[str]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return the name in the new tar of each `found` video, and of each that is gone."""
        gone = {name: old.output_name for name, old in self._old.items() if name not in found}
        gone = {name: output for name, output in gone.items() if output in leftovers}
        videos = self._videos | gone.keys() | set(filter(is_video, leftovers - {*gone.values()}))
        videos |= set(filter(is_video, found)) if self._run.options.exclude else set()
        # With `K.gif` beside `K.mp4`, only their own extensions keep the fields apart.
        has_namesakes = len({name_in_tar(name, keep_names=False) for name in videos}) < len(videos)
        keep_names = self._run.recipe.keep_names or has_namesakes
        outputs = {name: name_in_tar(name, keep_names=keep_names) for name in self._done}
        changed = {
            sample_key(name)
            for name, new in self._done.items()
            if name not in self._old or self._old[name].after.sha256 != new.after.sha256
        }
        taken = {*outputs.values(), *found}
        for name in sorted(leftovers):
            facts = Facts("ours", is_doubted=sample_key(name) in changed)
            if name in taken or settle(facts, overwrite=self._run.options.overwrite) == "keep":
                raise VideoError("name-conflict", f"{name} is gone from a changed sample; prune it")
        return outputs, gone

    def _checked(self, member: Member, old: Member) -> IO[bytes]:
        """Open a side file, or raise VideoError if it may not replace its `old` copy."""
        before, now = old.open(), member.open()
        doubt = None if before.read() == now.read() else doubt_of_copy(member.name, before, now)
        facts = Facts("ours", is_doubted=bool(doubt))
        if settle(facts, overwrite=self._run.options.overwrite) == "keep":
            raise VideoError("damaged", f"{member.name} {doubt}; see {option('overwrite', True)}")
        return now

    def _output(self, video: Member, name: str, earlier: dict[str, Member]) -> Member:
        """Return the member that takes a video's place: a new output, or the earlier tar's."""
        record, info = self._done[video.name], copy.copy(video.info)
        info.name = posixpath.join(posixpath.dirname(info.name), posixpath.basename(name))
        info.pax_headers = {k: v for k, v in info.pax_headers.items() if k not in ("path", "size")}

        def opened() -> IO[bytes]:
            if path := self._paths.get(video.name):
                return open(path, "rb")
            old = earlier.get(record.output_name)
            if not old or sha256_of_file(data := old.open()) != record.after.sha256:
                raise VideoError("damaged-archive", f"{record.output} has changed; delete that tar")
            return data

        return Member(name, info, opened)
