"""The one reading of a list that every command shares: its rows, their videos and their times."""

import logging
import os

from vidprep.errors import UsageError, logger
from vidprep.lists.evidence import Evidence, Videos
from vidprep.lists.formats import read_table
from vidprep.lists.listing import Columns, Listed, list_name
from vidprep.lists.names import Mention, VideoField, find_video_column, holds_a_path
from vidprep.lists.table import KNOWN_COLUMNS, Row, column_key
from vidprep.lists.times import span_fields
from vidprep.sources.file_types import is_video
from vidprep.text import counted


class ListReading:
    """A list, with the fields that name each row's video and bound its segments.

    What the user's `choices` leave open is settled by which names belong to `videos`. Where two
    readings fit, creating one raises UsageError. With `takes_times_unasked`, columns called `start`
    and `end` bound segments even if the user did not name them.
    """

    def __init__(
        self, listed: Listed, choices: Columns, videos: Videos, *, takes_times_unasked: bool = False
    ) -> None:
        self.file = list_name(listed)
        self.evidence = Evidence(videos, self.file, choices.strip_prefix)
        self.table = read_table(listed, choices, None if choices.video else self.evidence)
        if not self.table.rows:
            raise UsageError("it names no video")
        self.bounds = span_fields(self.table, choices, unasked=takes_times_unasked)
        self._only = choices.video or self._video_of_scene_list(choices, videos.root)
        self.video = None if self._only else self._video_field(choices)
        self.column = self.video.column if self.video else None
        """The column that names the videos, or None if a template or nothing does."""
        self._check_quotes()

    def _video_of_scene_list(self, choices: Columns, root: str) -> str | None:
        """Return SRC's name if it is one video, and the list has its segments but no names."""
        table = self.table
        if not (is_video(root) and self.bounds) or choices.column or table.is_plain:
            return None
        has_names = table.is_from_scan or any(
            column_key(column) in KNOWN_COLUMNS or holds_a_path(table.rows[0].get(column))
            for column in table.columns
        )
        return None if has_names else os.path.basename(root)

    def _video_field(self, choices: Columns) -> VideoField:
        table, column, is_segmented = self.table, choices.column, self.bounds is not None
        if column and len(table.parts) == 1 and column not in table.columns:
            column = f"{column}.".removeprefix(f"{table.parts[0]}.").removesuffix(".")
        if column:
            return VideoField(table, column, is_segmented=is_segmented, is_named=True)
        taken = [*choices.non_names, *(self.bounds.columns if self.bounds else ())]
        column = find_video_column(table, taken, self.evidence, is_segmented=is_segmented)
        return VideoField(table, column, is_segmented=is_segmented)

    def _check_quotes(self) -> None:
        """Refuse a quoted cell of several lines, if one of those is a row that names a video."""
        if not (self.column and self.table.is_text):
            return
        quoted = [(r, name) for r in self.table.rows for name in r.quoted_names(self.column)]
        found = self.evidence.find({None: [(name,) for _, name in quoted]})[None]
        for (row, _), video in zip(quoted, found, strict=True):
            if video:
                raise UsageError(
                    f"the quoted text that begins in {row.where} holds a line that names {video}, "
                    'as a row does. Close that quote, or write a stray one as "" within quotes'
                )

    def mentions(self, row: Row) -> list[Mention]:
        """Return the videos that a row names, or raise UsageError if the row cannot be read."""
        if row.fault:
            raise UsageError(row.fault)
        if not self.video:
            return [Mention(self._only or "", (self._only or "",))]
        mentions = self.video.mentions(row)
        for column in self.table.columns if not mentions and self.column else ():
            if column != self.column and holds_a_path(row.get(column)):
                raise UsageError(f"it names its video under {column}, and not under {self.column}")
        return mentions

    def report(self, used: int, left_out: int, in_part: int = 0, example: str = "") -> None:
        """Log in one line how the list was read. With the `example` of a row left out, warn.

        `in_part` of the used rows have lost some of their segments.
        """
        table = self.table
        facts = [table.format]
        if table.parts:
            facts.append(f"rows under {' and '.join(table.parts[:4])}")
        if table.is_text:
            facts.append(f"header in {table.header}" if table.header else "no header")
        facts.append(f"names from {self.video}" if self.video else f"all rows of {self._only}")
        facts.append(f"times from {self.bounds}" if self.bounds else "no times")
        counts = f"used {counted(used, 'row')}, left out {counted(left_out, 'row')}"
        counts += f" and part of {counted(in_part, 'row')}" if in_part else ""
        line = f"{self.file}: {', '.join(facts)}; {counts}{example and f', such as {example}'}"
        logger.log(logging.WARNING if example else logging.INFO, "%s", line)
