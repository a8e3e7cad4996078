"""This module relates a source's clips to their records and to their captions."""

import os
import pickle
import re
import sqlite3
from collections.abc import Iterator, Sequence

from vidprep.manifest.index import ManifestIndex
from vidprep.manifest.records import Record, clip_step
from vidprep.media.clips import clip_spans
from vidprep.media.description import Span
from vidprep.recipe import Recipe
from vidprep.sources.file_types import without_extension
from vidprep.sources.source import Source

# Subtitles and sound are timed for the whole video, so they would be wrong beside a clip.
_CAPTION_EXTENSIONS = (".txt", ".text", ".caption", ".cls", ".json", ".yaml")
_COPY_FOR_A_CLIP = re.compile(r"(.*_\d+-\d+)(\.[^./]+){1,2}", re.DOTALL)


def due_clips(recipe: Recipe, segment: Span | None, records: Sequence[Record]) -> list[Span]:
    """Return the clips that a segment gives, going by the first of its source's records."""
    if not (records and (before := records[0].before)):
        return []
    return clip_spans(recipe, segment, before.duration, records[0].start_offset or 0)


def stem_of_clip(copy: str, source: str) -> str | None:
    """Return the stem of the clip that a side file was copied for, if it was copied for one."""
    is_renamed = os.path.basename(copy) != os.path.basename(source)
    match = _COPY_FOR_A_CLIP.fullmatch(copy) if is_renamed else None
    return match[1] if match else None


def may_be_caption(side_file: Source) -> bool:
    return side_file.name.lower().endswith(_CAPTION_EXTENSIONS)


class Captions:
    """Captions holds a run's possible captions on disk, until their videos' clips are known."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.executescript(
            "CREATE TABLE videos (stem, name, is_mine); CREATE INDEX stems ON videos (stem);"
            "CREATE TABLE captions (source, is_mine);"
        )
        self._database = database

    def add_video(self, name: str, *, is_mine: bool) -> None:
        row = os.fsencode(without_extension(name)), os.fsencode(name), is_mine
        self._database.execute("INSERT INTO videos VALUES (?, ?, ?)", row)

    def add(self, caption: Source, *, is_mine: bool) -> None:
        row = pickle.dumps(caption), is_mine
        self._database.execute("INSERT INTO captions VALUES (?, ?)", row)

    def _videos_of(self, caption: str) -> tuple[str, list[tuple[bytes, bool]]]:
        """Return a caption's ending, such as `.en.txt`, and the videos that have its stem."""
        stem = caption
        for _ in range(2):
            stem = without_extension(stem)
            query = "SELECT name, is_mine FROM videos WHERE stem = ?"
            if videos := self._database.execute(query, (os.fsencode(stem),)).fetchall():
                return caption.removeprefix(stem), videos
        return "", []

    def copies(self, index: ManifestIndex) -> Iterator[tuple[Source, list[str] | None]]:
        """Yield this shard's captions with their names beside the clips, or None if not a video's.

        A caption goes with its video, whichever shard its own name falls into.
        """
        for data, is_mine in self._database.execute("SELECT * FROM captions"):
            caption: Source = pickle.loads(data)
            ending, videos = self._videos_of(caption.name)
            names = [
                without_extension(record.output_name or "") + ending
                for video, is_own_video in videos
                if is_own_video
                for record in index.records_of(os.fsdecode(video))
                if clip_step(record)
            ]
            if names or (is_mine and not videos):
                yield caption, names or None
