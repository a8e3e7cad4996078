"""The jobs for side files, in an order that lets a video and its side files change together.

A new sample's files are made as they are found. A video that would replace outputs waits until its
side files are known, and they wait until it is done.
"""

import pickle
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from vidprep.compression.job import Job, Outcome, Run, Work
from vidprep.compression.rules import plan
from vidprep.compression.selection import Selection
from vidprep.compression.stale_lists import CopiedLists
from vidprep.compression.stored import Stored
from vidprep.corpus.naming import side_file_name
from vidprep.corpus.side_files import CAPTION_EXTENSIONS, owning_stem, stem_in_out
from vidprep.lists.entries import VideoList
from vidprep.manifest.failed_redos import FailedRedos
from vidprep.manifest.records import Done, only_done
from vidprep.manifest.versions import Version, compare, copied_version
from vidprep.sources.file_types import sample_key, without_extension
from vidprep.sources.source import Source
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.text import name_bytes, name_of_bytes, unescape


def _key(video: str) -> tuple[bytes, bytes]:
    return name_bytes(sample_key(video)), name_bytes(video)


class SideFiles:
    """Decides which copies a rerun can skip, and when the others are made."""

    def __init__(self, run: Run, stored: Stored, videos: VideoList | None) -> None:
        self._run, self._stored, self._index, self._list = run, stored, stored.index, videos
        self._database, self.lists = stored.database, CopiedLists(run)
        self._database.executescript(
            "CREATE TABLE videos (sample, name, is_selected, is_mine, PRIMARY KEY (sample, name));"
            "CREATE TABLE waiting (sample, is_video, data);"
            "CREATE INDEX samples ON waiting (sample);"
        )

    def note_video(self, name: str, is_selected: bool = False, is_mine: bool = False) -> None:
        row = *_key(name), is_selected, is_mine
        self._database.execute("REPLACE INTO videos VALUES (?, ?, ?, ?)", row)

    def _wait(self, source: Source, data: Source | Job) -> None:
        row = name_bytes(sample_key(source.name)), source.is_video, pickle.dumps(data)
        self._database.execute("INSERT INTO waiting VALUES (?, ?, ?)", row)

    def _waiting(self, condition: str, *values: bytes) -> Iterator[Any]:
        rows = self._database.execute(f"SELECT data FROM waiting WHERE {condition}", values)
        return (pickle.loads(data) for (data,) in rows)

    def _videos_of(self, name: str) -> tuple[str | None, dict[str, tuple[bool, bool]]]:
        """Return a side file's owning stem, and its videos: with no stem, all of its sample's.

        Each video comes with whether it is selected, and whether it is this shard's.
        """
        query = "SELECT name, is_selected, is_mine FROM videos WHERE sample = ?"
        rows = self._database.execute(query, (name_bytes(sample_key(name)),))
        videos = {name_of_bytes(row[0]): row[1:] for row in rows}
        if stem := owning_stem(name, set(map(without_extension, videos))):
            videos = {video: videos[video] for video in videos if without_extension(video) == stem}
        return stem, videos

    def work(self, found: Iterable[Work]) -> Iterator[Work]:
        """Give each side file its job, and hold back what must wait. Videos then come last."""
        for work in found:
            item, job, _ = work
            if not isinstance(item, Source) or self._run.layout.keeps_in_tar(item):
                yield work
            elif job and job.intact and self._stored.has_copies:
                self._wait(item, job)
                yield work._replace(job=None)
            elif item.is_video:
                yield work
            elif self._list or self._run.layout.has_clip_captions:  # Its videos decide its names.
                self._wait(item, item)
            else:
                copy = self._copy(item)
                if copy.job and self._compressed(item.name):
                    self._wait(item, item)
                else:
                    yield copy
        for job in self._waiting("is_video"):
            yield Work(job.source, self._with_side_files(job))

    def _with_side_files(self, job: Job) -> Job:
        video, sides = job.source.name, []
        for side in self._waiting("sample = ? AND NOT is_video", name_bytes(sample_key(video))):
            stem, videos = self._videos_of(side.name)
            if video in videos and (side_job := self._copy(side, stem, videos).job):
                sides.append(replace(side_job, videos=dict.fromkeys(videos, "found")))
        copies = self._index.side_files(sample_key(job.name))
        sources = {
            unescape(old.source) for old in copies if self._stored.size(unescape(old.side_file))
        }
        unseen = (name for name in sorted(sources) if not self._index.was_seen(name))
        gone = [name for name in unseen if video in self._videos_of(name)[1]]
        return replace(job, sides=sides, gone_sides=gone)

    def _compressed(self, name: str) -> set[str]:
        """Return the videos of a file's sample that have outputs."""
        sample = sample_key(name)
        records = chain(self._index.records_of(sample), self._index.records_from(f"{sample}."))
        return {record.source_name for record in only_done(records)}

    def after_videos(self, selection: Selection, failing: FailedRedos) -> Iterator[Work]:
        """Yield the work of the side files that have waited."""
        for name in self._index.unseen_sources():  # Their side files must not pass to other videos.
            self.note_video(name)
        named = self._list.named_others() if self._list else set()
        for side in self._waiting("NOT is_video"):
            compressed = self._compressed(side.name) - {side.name}
            # A video that was compressed may have been excluded since.
            rows = map(_key, compressed - self._videos_of(side.name)[1].keys())
            self._database.executemany("INSERT OR IGNORE INTO videos VALUES (?, ?, 0, 0)", rows)
            stem, videos = self._videos_of(side.name)
            if self._list and stem and any(is_selected for is_selected, _ in videos.values()):
                is_mine = any(is_mine for _, is_mine in videos.values())
            else:  # With a list, a file with no selected video is copied only if the list names it.
                is_wanted = not self._list or named & {side.name, posixpath.dirname(side.name)}
                is_mine = bool(is_wanted) and selection.is_mine(side)
            if is_mine:
                work = self._copy(side, stem, videos)
                if work.job:
                    work.job.videos = {
                        name: "failing" if name in failing else "found" if is_selected else "absent"
                        for name, (is_selected, _) in videos.items()
                        if name in compressed
                    }
                yield work

    def _copy(self, source: Source, stem: str | None = None, videos: Iterable[str] = ()) -> Work:
        """Make a job of a side file's copies that are missing or may be outdated."""
        layout, index, stored = self._run.layout, self._index, self._stored
        if stem and layout.has_clip_captions and source.name.lower().endswith(CAPTION_EXTENSIONS):
            records = (record for video in videos for record in index.records_of(video))
            clips = (each for each in records if isinstance(each, Done) and layout.produced(each))
            names = [stem_in_out(clip) + source.name.removeprefix(stem) for clip in clips]
        elif any(isinstance(record, Done) for record in index.records_of(source.name)):
            warning = f"{source.name} was compressed before it was excluded, so it was not copied"
            return Work(source, None, Outcome(warnings=[warning]))
        else:
            self.lists.offer(source)
            names = list({side_file_name(source, index)} - {HEADER, SNAPSHOT})
        found, copies, warnings = Version(source.size, source.archive_mtime or source.mtime), {}, []
        earlier = {name: index.side_file(name) for name in names}
        was_copied = any(old and old.sha256 for old in earlier.values())
        is_wanted = self._run.options.copy_other or was_copied
        for name, old in earlier.items():
            holder, is_due = stored.names.twin_of_side_file(name, source.name), is_wanted
            if old and old.sha256 and stored.size(name) is not None:
                holder = holder or unescape(old.source)
                is_due = plan(compare(copied_version(old), found), is_current=True) != "skip"
            if holder not in (None, source.name):
                warnings.append(f"{source.name} was not copied: its name belongs to {holder}")
            elif is_due:
                copies[name] = old
        job = Job(source, source.name, copies=copies) if copies else None
        return Work(source, job, Outcome(warnings=warnings))
