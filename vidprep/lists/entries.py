"""The videos and segments that lists name, and the narrowing of SRC's videos to those."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from vidprep.errors import UsageError, logger
from vidprep.lists.formats import errors_prefixed
from vidprep.lists.guesses import Videos
from vidprep.lists.listing import Columns, Listed, Listing, list_name
from vidprep.lists.matching import NEARLY_ALL, Matcher, NearMatches, Readings, describe_ambiguity
from vidprep.lists.names import frame_files
from vidprep.lists.reading import ListReading
from vidprep.lists.table import FROM_PYTHON, Row
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import is_image
from vidprep.sources.source import CONTAINER_FAULTS, DOWNLOAD_FIRST, Problem, Source, SourceRoot
from vidprep.storage.store import Store
from vidprep.text import escape_if_needed, printable

BAD_ROW = "bad-row"


@dataclass
class Entry:
    """One listed video, with the spans that its rows ask for."""

    name: str
    spans: dict[Span | None, None] = field(default_factory=dict)
    rows: int = 0
    """The number of rows in which it is the first video named."""
    is_image: bool = False
    """Whether the name is of images. Such an entry is never reported as missing."""


def videos_in(root: SourceRoot, out: Store | None = None) -> Videos:
    """Return the videos in SRC, apart from any in `out`, which a list may name."""

    def names() -> Iterator[str]:
        with Fetcher(root) as fetcher:
            yield from (each.name for each in Discovery(fetcher, out) if isinstance(each, Source))

    return Videos(root.whole.root, names)


class Entries:
    """The entries of one list. Offer every source, and then ask for the `remaining` matches."""

    def __init__(self, listed: Listed, videos: Videos, columns: Columns) -> None:
        self.file = file = list_name(listed)
        self._entries: dict[Readings, Entry] = {}
        self.name = escape_if_needed(os.path.basename(file))
        self.bad_rows: list[Problem] = []
        self.broken: list[Problem] = []
        """Videos that the table from `scan` lists as broken, and so without shots."""
        self._nameless_rows: list[Row] = []
        self._parts_with_names: set[str] = set()
        with errors_prefixed(file):
            self._reading = reading = ListReading(listed, columns, videos)
            for row in reading.table.rows:
                with self._noting_faults(row):
                    self._add_row(row)
            if self.bad_rows and all(entry.is_image for entry in self._entries.values()):
                first = self.bad_rows[0]
                raise UsageError(f"{first.name.removeprefix(f'{self.name}, ')}: {first.message}")
            if not self._entries:
                raise UsageError("it names no video")
        self.has_segments = reading.bounds is not None
        self.counting = reading.bounds.counting if reading.bounds else None
        has_times = {"source", "start", "end"} <= set(reading.table.columns)
        if has_times and not (self.has_segments or columns.has_no_times):
            named = option("start_column"), option("end_column")
            logger.warning("%s has times, which are ignored without %s and %s", self.name, *named)
        self._matcher: Matcher[Source | Problem] = reading.new_matcher(self._entries)
        self._near = NearMatches([entry.name for entry in self._entries.values()], reading.column)

    def _add_row(self, row: Row) -> None:
        """Add the videos and the segments that a row names."""
        reading, bounds = self._reading, self._reading.bounds
        mentions = reading.mentions(row)
        if reading.column and not bounds and is_image(name := str(row.get(reading.column))):
            self._entries.setdefault((name,), Entry(name, {None: None}, is_image=True))
        if mentions:
            self._parts_with_names.add(row.part)
        elif not any(frame_files(row.get(each)) for each in reading.table.columns):
            self._nameless_rows.append(row)
        if problem := bounds and bounds.problem(row):
            self.broken += [Problem(each.name.removeprefix("./"), *problem) for each in mentions]
            return
        spans: list[Span | None] = [] if bounds else [None]
        if bounds and mentions:
            for segment in bounds.segments(row):
                with self._noting_faults(row):
                    spans.append(bounds.span(segment))
        for mention in mentions if spans else ():
            entry = self._entries.setdefault(
                mention.readings, Entry(mention.name, is_image=bool(mention.images))
            )
            entry.spans.update(dict.fromkeys(spans))
            entry.rows += mention is mentions[0]

    @contextmanager
    def _noting_faults(self, row: Row) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            name = printable(f"{self.name}, {row.where}")
            if name not in (bad.name for bad in self.bad_rows[-1:]):
                self.bad_rows.append(Problem(name, BAD_ROW, str(error)))

    @cached_property
    def _images(self) -> set[Readings]:
        return {(name,) for row in self._reading.table.rows for name in self._reading.images(row)}

    @cached_property
    def _not_videos(self) -> Matcher[None]:
        return self._reading.new_matcher([*self._entries, *self._images])

    def offer_other(self, name: str) -> None:
        """Take note of a folder of frames or an excluded video, which a list may name as well."""
        self._not_videos.offer(name, None)

    def offer_side_file(self, name: str) -> None:
        if self._images:
            self.offer_other(name)

    def lists_exactly(self, name: str) -> bool:
        return self._matcher.lists_exactly(name) and not is_image(name)

    def offer(self, item: Source | Problem) -> list[Entry]:
        """Match a video, and return the entries that no later source could match better."""
        self._near.offer(item.name)
        return [self._entries[readings] for readings in self._matcher.offer(item.name, item)]

    def _unmatched(self) -> list[Readings]:
        return [readings for readings in self._entries if not self._matcher.match(readings)]

    def remaining(self) -> Iterator[tuple[Source | Problem, Entry]]:
        """Yield each entry with its source, or with why it has none."""
        missing = {
            each
            for each in self._unmatched()
            if not (self._entries[each].is_image or self._not_videos.match(each))
        }
        why = "it is listed, but is not in the source"
        certain = sum(not entry.is_image for entry in self._entries.values())
        if missing and len(missing) >= NEARLY_ALL * certain and (hint := self._near.hint()):
            advice = f"see {option('column')}, or {FROM_PYTHON}"
            why += f". Nearly all names are missing: {hint}; {advice}"
        used = 0
        for readings, entry in self._entries.items():
            match = self._matcher.match(readings)
            if readings in missing:
                is_url = entry.name.startswith(("http://", "https://"))
                message = f"it is a URL; {DOWNLOAD_FIRST}" if is_url else why
                yield Problem(entry.name, "missing", message), entry
            elif match and len(match.sources) > 1:
                yield Problem(entry.name, "ambiguous", describe_ambiguity(match.sources)), entry
            elif match:
                used += entry.rows
                yield next(iter(match.sources.values())), entry
        self._reading.report(used, len(self._reading.table.rows) - used)

    def named_others(self) -> set[str]:
        """Return the images, folders of frames and excluded videos that the list names."""
        matches = map(self._not_videos.match, (*self._unmatched(), *self._images))
        return {name for match in matches if match for name in match.sources}

    def doubts(self, left_out: Iterable[str]) -> Iterator[str]:
        """Yield the reasons to fear that the list was meant to name a source that is `left_out`."""
        table, column = self._reading.table, self._reading.column
        unread = [(f"{where} is not read as a row, but", text) for where, text in table.unread()]
        unread += [(f"its field {field}", text) for field, text in self._reading.other_names()]
        for row in self._nameless_rows:
            if row.part in self._parts_with_names:
                yield f"{row.where} names no video where the other rows do"
        for row in table.titles_like_rows:
            name = row.get(column or table.columns[0])
            yield f"{row.where} may be a title or a row, and {name} is no known video"
        places = {(text,): where for where, text in unread if text}
        matcher: Matcher[None] = self._reading.new_matcher(places)
        for source in left_out if places else ():
            matcher.offer(source, None)
        for readings, where in places.items():
            if match := matcher.match(readings):
                advice = f" (for pairs, repeat {option('column')})" * where.startswith("its field")
                yield f"{where} names {next(iter(match.sources))}{advice}"


class Selected(NamedTuple):
    """One source that a run must handle, with the segments that are wanted of it."""

    item: Source | Problem
    spans: tuple[Span | None, ...] = (None,)
    aliases: tuple[str, ...] = ()
    """The list's other spellings of its name, under which a run may have recorded it as missing."""


class VideoList:
    """The videos and the segments that `--list` names. Several lists give their union."""

    def __init__(self, listing: Listing, videos: Videos) -> None:
        self.lists = [Entries(each, videos, listing.columns) for each in listing.lists]
        self.has_segments = self.lists[0].has_segments
        for other in self.lists:
            if other.has_segments != self.has_segments:
                pair = f"{self.lists[0].file} and {other.file}"
                raise UsageError(f"of {pair}, one lists shots and the other whole videos")
        self.counting = self.lists[0].counting
        """How the lists count frames, if the spans that they select are in frames."""
        self.bad_rows = [row for each in self.lists for row in each.bad_rows]
        self._selected: dict[str, set[Span | None]] = {}

    def offer_other(self, name: str) -> None:
        """Take note of a folder of frames or an excluded video, which a list may name as well."""
        for each in self.lists:
            each.offer_other(name)

    def lists_exactly(self, name: str) -> bool:
        return any(each.lists_exactly(name) for each in self.lists)

    def named_others(self) -> set[str]:
        """Return the images, folders of frames and excluded videos that the lists name."""
        return {name for each in self.lists for name in each.named_others()}

    def _select(self, item: Source | Problem, entries: list[Entry]) -> Iterator[Selected]:
        earlier = self._selected.get(item.name, ())
        spans = {span: None for entry in entries for span in entry.spans if span not in earlier}
        if spans:
            self._selected.setdefault(item.name, set()).update(spans)
            aliases = tuple({entry.name for entry in entries} - {item.name})
            yield Selected(item, tuple(spans), aliases)

    def select(self, found: Iterable[Source | Problem]) -> Iterator[Selected]:
        for item in found:
            yield from self.offer(item)
        yield from self.remaining()

    def offer(self, item: Source | Problem) -> Iterator[Selected]:
        """Yield a source that is surely listed. A match by id waits, as a later source may tie."""
        if isinstance(item, Source) and not item.is_video:
            for each in self.lists:
                each.offer_side_file(item.name)
        elif isinstance(item, Problem) and item.kind in CONTAINER_FAULTS:
            yield Selected(item)
        else:
            entries = [entry for each in self.lists for entry in each.offer(item)]
            yield from self._select(item, entries)

    def remaining(self) -> Iterator[Selected]:
        """Yield the other listed videos, once all sources have been offered."""
        waiting: dict[str, tuple[Source | Problem, list[Entry]]] = {}
        for each in self.lists:
            for item, entry in each.remaining():
                waiting.setdefault(item.name, (item, []))[1].append(entry)
        for item, entries in sorted(waiting.values(), key=lambda pair: _order(pair[0])):
            yield from self._select(item, entries)
        broken = (problem for each in self.lists for problem in each.broken)
        yield from map(Selected, (*broken, *self.bad_rows))


def _order(item: Source | Problem) -> tuple[str, int]:
    """Sort members in their archive's order, because gzip can only be read forwards."""
    return (item.archive, item.position) if isinstance(item, Source) else ("", 0)
