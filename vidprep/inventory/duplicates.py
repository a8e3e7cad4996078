"""This module decides which videos of a scan are copies, and of which others."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from vidprep.inventory.filters import Filters
from vidprep.inventory.findings import Finding


class Duplicate(NamedTuple):
    original: str
    kind: str
    """It is `exact` if the coded pictures are the same, and else `near`."""


class Duplicates:
    """Duplicates knows the original of each copy.

    Of a set of copies, the original is one that the filters keep, so that dropping the others never
    loses a video. After that it has the largest picture, and then the first name.
    """

    def __init__(
        self, database: sqlite3.Connection, findings: Iterable[Finding], filters: Filters
    ) -> None:
        self._database = database
        database.executescript(
            "CREATE TABLE ranked (is_dropped, pixels, source, fingerprint, duration, thumbnails);"
            "CREATE TABLE originals (fingerprint PRIMARY KEY, source, kind) WITHOUT ROWID;"
            "CREATE TABLE copies (source PRIMARY KEY, original, kind) WITHOUT ROWID;"
        )
        rows = (
            (
                all(filters.reasons(each, part) for part in each.parts),
                video.width * video.height,
                each.source,
                each.fingerprint,
                video.duration,
                each.thumbnails,
            )
            for each in findings
            if (video := each.video)
        )
        database.executemany("INSERT INTO ranked VALUES (?, ?, ?, ?, ?, ?)", rows)
        self._match()

    def _match(self) -> None:
        execute, near = self._database.execute, None
        query = "SELECT source, fingerprint, duration, thumbnails FROM ranked"
        for source, fingerprint, duration, thumbnails in execute(
            f"{query} ORDER BY is_dropped, pixels DESC, source"
        ):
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

    def of(self, finding: Finding) -> Duplicate | None:
        query = "SELECT original, kind FROM copies WHERE source = ?"
        row = self._database.execute(query, (finding.source,)).fetchone()
        return Duplicate(*row) if row else None
