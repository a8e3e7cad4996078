"""The one reading of a list that every command shares: its rows, their videos and their times."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any

from vidprep.errors import UsageError, logger
from vidprep.lists.delimited import Line
from vidprep.lists.formats import read_table
from vidprep.lists.guesses import Videos, check_guesses
from vidprep.lists.listing import Columns, Listed, list_name
from vidprep.lists.matching import Matcher, Readings, folder_within
from vidprep.lists.names import Mention, VideoField, holds_a_path, video_columns
from vidprep.lists.paths import parsed_cell, texts_in
from vidprep.lists.table import (
    CHAT_COLUMNS,
    FIELD_WORDS,
    KNOWN_COLUMNS,
    Assumption,
    Row,
    column_key,
    has_word,
)
from vidprep.lists.times import span_fields
from vidprep.settings import option
from vidprep.sources.file_types import is_image, is_video
from vidprep.text import counted


class ListReading:
    """A list, with the fields that name each row's videos and bound its segments.

    Only the file and the user's `choices` decide the reading. If the `videos` show that another
    fits as well, the constructor raises UsageError. With `takes_times_unasked`, columns called
    `start` and `end` bound segments even if the user did not name them.
    """

    def __init__(
        self, listed: Listed, choices: Columns, videos: Videos, *, takes_times_unasked: bool = False
    ) -> None:
        self.file, self._root, self._prefix = list_name(listed), videos.root, choices.strip_prefix
        self.folder = folder_within(self.file, *filter(None, (videos.out, videos.root)))
        self.table = table = read_table(listed, choices, videos.root)
        if not table.rows:
            raise UsageError("it names no video")
        self.bounds = span_fields(table, choices, unasked=takes_times_unasked)
        self._sole_video = choices.video or self._video_of_scene_list(choices)
        self.fields, rivals = ([], []) if self._sole_video else self._video_fields(choices)
        self.column = self.fields[0].column if self.fields else None
        """The first column that names videos, or None if a template or nothing does."""
        if self.fields:
            self._check(rivals, videos)

    def new_matcher(self, listed: Iterable[Readings], root: str | None = None) -> Matcher[Any]:
        """Return the Matcher with which every command resolves names, under `root` or else SRC."""
        return Matcher(listed, root or self._root, folder=self.folder, prefix=self._prefix)

    def _video_of_scene_list(self, choices: Columns) -> str | None:
        """Return SRC's name if it is one video, and the list has its segments but no names."""
        table = self.table
        if not (is_video(self._root) and self.bounds) or choices.column or table.is_plain:
            return None
        has_names = table.is_from_scan or any(
            column_key(column) in KNOWN_COLUMNS or holds_a_path(table.rows[0].get(column))
            for column in table.columns
        )
        return None if has_names else os.path.basename(self._root)

    def _video_fields(self, choices: Columns) -> tuple[list[VideoField], list[VideoField]]:
        """Return the fields that name videos, and if they were guessed, those that may instead."""
        table, is_segmented, named = self.table, self.bounds is not None, {}
        for column in choices.column:
            part = next((p for p in table.parts if f"{column}.".startswith(f"{p}.")), None)
            if name := column[len(part) + 1 :] if part and column not in table.columns else column:
                named[name] = VideoField(table, name, is_segmented=is_segmented, is_named=True)
        if named:
            return [*named.values()], []
        taken = [*choices.non_names, *(self.bounds.columns if self.bounds else ())]
        likely = [
            VideoField(table, c, is_segmented=is_segmented) for c in video_columns(table, taken)
        ]
        return likely[:1], likely[1:]

    def _check(self, rivals: list[VideoField], videos: Videos) -> None:
        table, rows = self.table, self.table.sample()
        names = {option("column", f.column): f.first_names(rows) for f in (self.fields[0], *rivals)}
        splits = {table.flag: next(iter(names.values())), **table.other_ways}
        may_have_header = any(each.is_video for each in table.assumptions)
        or_header = " (if the first line is a header, give the column's name)" * may_have_header
        choices = {
            f"more than one column may name the videos{or_header}": names,
            "it can be read in more than one way": splits,
        }
        assumptions = [*table.assumptions, *self._quoted_lines()]
        if rivals or table.other_ways or assumptions:
            check_guesses(choices, assumptions, videos, self.new_matcher)

    def _quoted_lines(self) -> Iterator[Assumption]:
        """Yield the names in a quoted cell's lines, which are rows if the quote is a stray one."""
        quoted = (row for row in self.table.rows if '"' in row.text and isinstance(row, Line))
        for row in quoted if self.column and self.table.is_text else ():
            message = (
                f"the quoted text that begins in {row.where} holds a line that names {{video}}, "
                'as a row does. Close that quote, or write a stray one as "" within quotes'
            )
            at, width = row.positions[self.column or ""], len(row.positions)
            names = {cells[at] for cells in row.lines_within_quotes() if len(cells) >= width}
            yield from (Assumption(name, False, message) for name in sorted(names - {*row.values}))

    def mentions(self, row: Row) -> list[Mention]:
        """Return the videos that a row names, or raise UsageError if the row cannot be read."""
        if row.fault:
            raise UsageError(row.fault)
        if self._sole_video:
            return [Mention(self._sole_video, (self._sole_video,))]
        mentions = self.fields[0].mentions(row)
        for field in self.fields[1:]:
            mentions += field.mentions(row)
        for column in self.table.columns if not mentions and self.column else ():
            if column != self.column and holds_a_path(row.get(column)):
                raise UsageError(f"it names its video under {column}, and not under {self.column}")
        return mentions

    def images(self, row: Row) -> Iterator[str]:
        """Yield the images that any field of a row names."""
        cells = (parsed_cell(row.get(column)) for column in self.table.columns)
        return (text for cell in cells for text in texts_in(cell) if is_image(text))

    def other_names(self) -> Iterator[tuple[str, str]]:
        """Yield (column, text) for each text outside the `fields` that may name another video."""
        table, name_columns = self.table, {field.column for field in self.fields}
        for row in table.rows if table.is_plain else ():
            paths = [(str(at), word) for at, word in enumerate(row.text.split()) if is_video(word)]
            yield from paths[1:]
        others = [c for c in table.columns if c not in name_columns]
        for column in () if table.is_from_scan or table.is_plain else others:
            has_ids = not has_word(column, FIELD_WORDS)
            has_numbers = has_word(column, ("video", "videos"))
            for row in table.rows:
                cell, names = parsed_cell(row.get(column)), [row.get(c) for c in name_columns if c]
                # Skip the id of the row's video, and its name in a chat, which `remap` rewrites.
                same = {os.path.splitext(os.path.basename(n))[0] for n in texts_in(names)}
                same |= {*texts_in(names)} if column in CHAT_COLUMNS else set()
                for text in {*texts_in(str(cell) if type(cell) is int else cell)} - same:
                    if is_video(text) or (has_ids and (has_numbers or not text.isdecimal())):
                        yield column, text

    def report(self, used: int, left_out: int, in_part: int = 0, example: str = "") -> None:
        """Log in one line how the list was read. With the `example` of a row left out, warn.

        `in_part` of the used rows have lost some of their segments.
        """
        table, names = self.table, " and ".join(map(str, self.fields))
        facts = [table.format]
        if table.parts:
            facts.append(f"rows under {' and '.join(table.parts[:4])}")
        if table.is_text:
            facts.append(f"header in {table.header}" if table.header else "no header")
        facts.append(f"names from {names}" if names else f"all rows of {self._sole_video}")
        facts.append(f"times from {self.bounds}" if self.bounds else "no times")
        counts = f"used {counted(used, 'row')}, left out {counted(left_out, 'row')}"
        counts += f" and part of {counted(in_part, 'row')}" if in_part else ""
        line = f"{self.file}: {', '.join(facts)}; {counts}{example and f', such as {example}'}"
        logger.log(logging.WARNING if example else logging.INFO, "%s", line)
