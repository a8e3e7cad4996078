"""Grouping of a scan's videos into originals and their exact or near duplicates."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from vidprep.inventory.filters import Filters
from vidprep.inventory.findings import Finding, Part


class Duplicate(NamedTuple):
    original: str
    kind: str
    """`exact` if the coded frames are identical, or else `near`."""


class Duplicates:
    """An index from each duplicate video to its original.

    Among copies, a video that the filters keep is preferred as the original, so that dropping
    duplicates never loses a video. Ties go to a video without black bars, then to the largest
    frame, then to the first name.
    """

    def __init__(
        self, database: sqlite3.Connection, findings: Iterable[Finding], filters: Filters
    ) -> None:
        self._database = database
        database.executescript(
            "CREATE TABLE ranked (is_dropped, has_bars, pixels, source, fingerprint, duration,"
            " thumbnails); CREATE TABLE segments (source, start, end);"
            "CREATE INDEX by_source ON segments (source);"
            "CREATE TABLE originals (fingerprint PRIMARY KEY, source, kind) WITHOUT ROWID;"
            "CREATE TABLE copies (source PRIMARY KEY, original, kind) WITHOUT ROWID;"
        )
        rows = (
            (
                all(filters.reasons(each, part) for part in each.parts),
                any("letterboxed" in (part.flags or ()) for part in each.parts),
                video.width * video.height,
                each.source,
                each.fingerprint,
                video.duration,
                each.thumbnails,
            )
            for each in map(self._note_segments, findings)
            if (video := each.video)
        )
        database.executemany("INSERT INTO ranked VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self._match()

    def _note_segments(self, finding: Finding) -> Finding:
        spans = (part.span for part in finding.parts if part.span and not finding.detector)
        rows = [(finding.source, *span) for span in spans]
        self._database.executemany("INSERT INTO segments VALUES (?, ?, ?)", rows)
        return finding

    def _match(self) -> None:
        execute, near = self._database.execute, None
        best_first = execute(
            "SELECT source, fingerprint, duration, thumbnails FROM ranked"
            " ORDER BY is_dropped, has_bars, pixels DESC, source"
        )
        for source, fingerprint, duration, thumbnails in best_first:
            query = "SELECT source, kind FROM originals WHERE fingerprint = ?"
            if not (original := execute(query, (fingerprint,)).fetchone()):
                if thumbnails and near is None:
                    from vidprep.inventory.near_duplicates import NearDuplicates  # It needs numpy.

                    near = NearDuplicates(self._database)
                alike = near.add(source, duration, thumbnails) if near and thumbnails else None
                original = (alike, "near") if alike else (source, "exact")
                execute("INSERT INTO originals VALUES (?, ?, ?)", (fingerprint, *original))
            if original[0] != source:
                execute("INSERT INTO copies VALUES (?, ?, ?)", (source, *original))

    def of(self, finding: Finding, part: Part) -> Duplicate | None:
        """Return a copy's original, or None. A listed segment must lie in one of the original's."""
        execute = self._database.execute
        query = "SELECT original, kind FROM copies WHERE source = ?"
        row = execute(query, (finding.source,)).fetchone()
        if row and part.span and not finding.detector:
            query = "SELECT 1 FROM segments WHERE source = ? AND start <= ? AND end >= ?"
            if not execute(query, (row[0], *part.span)).fetchone():
                return None
        return Duplicate(*row) if row else None
