"""This module narrows what discovery finds to what a list names."""

import logging
import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.fields import Columns, Mention, VideoField, frame_files, span_fields
from vidprep.lists.hints import NEARLY_ALL, NearMatches
from vidprep.lists.matching import Matcher, Readings, describe_ambiguity, folder_within
from vidprep.lists.reading import IN_MEMORY, Listed, errors_prefixed, list_file, read_table
from vidprep.lists.table import Row, Table
from vidprep.media.description import Span
from vidprep.sources.file_types import is_beside_one_of, is_image, is_video, without_extension
from vidprep.sources.source import CONTAINER_FAULTS, Problem, Source
from vidprep.text import escape_if_needed, printable

logger = logging.getLogger("vidprep")
BAD_ROW = "bad-row"


class Selected(NamedTuple):
    """Selected is one source that a run must handle, with the spans that are wanted of it."""

    item: Source | Problem
    spans: tuple[Span | None, ...] = (None,)
    aliases: tuple[str, ...] = ()
    """The list calls it by these names, under which a run may have recorded it as missing."""


@dataclass
class _Listed:
    name: str
    spans: dict[Span | None, None] = field(default_factory=dict)
    may_be_header: bool = True


class VideoList:
    """A VideoList holds the videos and the segments that `--list` names."""

    def __init__(self, listed: Listed, root: str, columns: Columns) -> None:
        file = list_file(listed) or ""
        self._listed: dict[Readings, _Listed] = {}
        self._images: set[Readings] = set()
        self.name = escape_if_needed(os.path.basename(file))
        self.bad_rows: list[Problem] = []
        self._broken: list[Problem] = []
        self.has_segments = False
        with errors_prefixed(file):
            table = read_table(listed, columns[:4])
            column = self._read_rows(table, root, columns) if table.rows else None
            if self.bad_rows and not self._listed:
                first = self.bad_rows[0]
                raise UsageError(f"{first.name.removeprefix(f'{self.name}, ')}: {first.message}")
            if not self._listed:
                raise UsageError("it names no video")
        folder = "" if file == IN_MEMORY else folder_within(file, root)
        prefix = columns.strip_prefix
        self._matcher: Matcher[Source | Problem] = Matcher(
            self._listed, root, folder=folder, prefix=prefix
        )
        self._new_matcher = partial(Matcher[None], root=root, folder=folder, prefix=prefix)
        self._near = NearMatches([listed.name for listed in self._listed.values()], column)
        self._given: dict[str, set[Span | None]] = {}

    def _read_rows(self, table: Table, root: str, columns: Columns) -> str | None:
        """Take in every row, and return the column that names the videos, if one does."""
        bounds, video = span_fields(table, columns), None
        self.has_segments = bounds is not None
        if not bounds and {"source", "start", "end"} <= set(table.columns):
            logger.warning(
                "%s has times, which count only with --start-column and --end-column", self.name
            )
        # A list of one video's scenes need not name it.
        with suppress(*([UsageError] if bounds and is_video(root) and not columns.column else [])):
            video = VideoField(table, columns.column, is_segmented=bounds is not None)
        only = Mention(name := os.path.basename(root), (name,))
        for row in table.rows:
            with self._noting_faults(row):
                if video and video.column:
                    self._images.update((name,) for name in frame_files(row.get(video.column)))
                    if not bounds and is_image(name := str(row.get(video.column))):
                        # It may be the id of a video such as 1.png.mp4, and counts only if it is.
                        self._listed.setdefault((name,), _Listed(name, {None: None}))
                for mention in video.mentions(row) if video else [only]:
                    if problem := bounds and bounds.problem(row):
                        self._broken.append(Problem(mention.name.removeprefix("./"), *problem))
                        continue
                    for times in bounds.times(row) if bounds else [()]:
                        with self._noting_faults(row):
                            self._add(mention, bounds.span(times) if bounds else None, row)
        return video.column if video else None

    def _add(self, mention: Mention, span: Span | None, row: Row) -> None:
        listed = self._listed.setdefault(mention.readings, _Listed(mention.name))
        listed.spans[span] = None
        listed.may_be_header &= row.may_be_header

    @contextmanager
    def _noting_faults(self, row: Row) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            name = printable(f"{self.name}, {row.where}")
            if not row.may_be_header and name not in (bad.name for bad in self.bad_rows[-1:]):
                self.bad_rows.append(Problem(name, BAD_ROW, str(error)))

    def offer_other(self, name: str) -> None:
        """Take note of a folder of frames or an excluded video, which a list may name as well."""
        self._not_videos.offer(name, None)

    @cached_property
    def _not_videos(self) -> Matcher[None]:
        return self._new_matcher([*self._listed, *self._images])

    def lists_exactly(self, name: str) -> bool:
        return self._matcher.lists_exactly(name) and not is_image(name)

    def _select(self, item: Source | Problem, listed: list[_Listed]) -> Iterator[Selected]:
        given = self._given.setdefault(item.name, set())
        spans = {span: None for entry in listed for span in entry.spans if span not in given}
        given.update(spans)
        if spans:
            aliases = tuple({entry.name for entry in listed} - {item.name})
            yield Selected(item, tuple(spans), aliases)

    def select(self, found: Iterable[Source | Problem]) -> Iterator[Selected]:
        """Yield the listed sources. One listed by its id waits, since a later file may fit too."""
        others: list[Source] = []
        for item in found:
            if isinstance(item, Source) and not item.is_video:
                others.append(item)
                if self._images:
                    self.offer_other(item.name)
            elif isinstance(item, Problem) and item.kind in CONTAINER_FAULTS:
                yield Selected(item)
            else:
                self._near.offer(item.name)
                certain = self._matcher.offer(item.name, item)
                yield from self._select(item, [self._listed[readings] for readings in certain])
        waiting: dict[str, tuple[Source | Problem, list[_Listed]]] = {}
        unmatched = {readings for readings in self._listed if not self._matcher.match(readings)}
        kept = [self._not_videos.match(each) for each in (*unmatched, *self._images)]
        missing = {
            each
            for each in unmatched
            if not (self._listed[each].may_be_header or self._not_videos.match(each))
        }
        why = "it is listed, but is not in the source"
        if len(missing) >= NEARLY_ALL * len(self._listed) and (hint := self._near.hint()):
            why += f". Nearly all names are missing: {hint}"
        for readings, listed in self._listed.items():
            match = self._matcher.match(readings)
            if readings in missing:
                item = Problem(listed.name, "missing", why)
            elif match is None:
                continue
            elif len(match.sources) > 1:
                item = Problem(listed.name, "ambiguous", describe_ambiguity(match))
            else:
                (item,) = match.sources.values()
            waiting.setdefault(item.name, (item, []))[1].append(listed)
        for item, entries in sorted(waiting.values(), key=lambda pair: _place(pair[0])):
            yield from self._select(item, entries)
        # Of the other files, those beside an unlisted video would be orphans.
        stems = {without_extension(name) for name in self._given}
        named = {name for match in kept if match for name in match.sources}
        for other in others:
            is_named = not named.isdisjoint((other.name, posixpath.dirname(other.name)))
            if is_named or is_beside_one_of(other.name, stems):
                yield Selected(other)
        yield from map(Selected, (*self._broken, *self.bad_rows))


def _place(item: Source | Problem) -> tuple[str, int]:
    """Sort members in their archive's order, because gzip can only be read forwards."""
    return (item.archive, item.position) if isinstance(item, Source) else ("", 0)
