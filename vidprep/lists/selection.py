"""This module narrows what discovery finds to what the lists name."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.entries import Entries, Entry
from vidprep.lists.fields import Columns
from vidprep.lists.reading import Listed, each_list
from vidprep.media.description import Span
from vidprep.sources.file_types import is_beside_one_of, without_extension
from vidprep.sources.source import CONTAINER_FAULTS, Problem, Source


class Selected(NamedTuple):
    """Selected is one source that a run must handle, with the spans that are wanted of it."""

    item: Source | Problem
    spans: tuple[Span | None, ...] = (None,)
    aliases: tuple[str, ...] = ()
    """The list calls it by these names, under which a run may have recorded it as missing."""


class VideoList:
    """The videos and the segments that `--list` names. Of several lists, it is their union."""

    def __init__(self, listed: Listed, root: str, columns: Columns) -> None:
        self.lists = [Entries(each, root, columns) for each in each_list(listed)]
        self.has_segments = self.lists[0].has_segments
        for other in self.lists:
            if other.has_segments != self.has_segments:
                pair = f"{self.lists[0].file} and {other.file}"
                raise UsageError(f"of {pair}, one lists shots and the other whole videos")
        self.bad_rows = [row for each in self.lists for row in each.bad_rows]
        self._given: dict[str, set[Span | None]] = {}

    def offer_other(self, name: str) -> None:
        """Take note of a folder of frames or an excluded video, which a list may name as well."""
        for each in self.lists:
            each.offer_other(name)

    def lists_exactly(self, name: str) -> bool:
        return any(each.lists_exactly(name) for each in self.lists)

    def _select(self, item: Source | Problem, entries: list[Entry]) -> Iterator[Selected]:
        given = self._given.setdefault(item.name, set())
        spans = {span: None for entry in entries for span in entry.spans if span not in given}
        given.update(spans)
        if spans:
            aliases = tuple({entry.name for entry in entries} - {item.name})
            yield Selected(item, tuple(spans), aliases)

    def select(self, found: Iterable[Source | Problem]) -> Iterator[Selected]:
        """Yield the listed sources. One listed by its id waits, since a later file may fit too."""
        others: list[Source] = []
        for item in found:
            if isinstance(item, Source) and not item.is_video:
                others.append(item)
                for each in self.lists:
                    each.offer_side_file(item.name)
            elif isinstance(item, Problem) and item.kind in CONTAINER_FAULTS:
                yield Selected(item)
            else:
                certain = [entry for each in self.lists for entry in each.offer(item)]
                yield from self._select(item, certain)
        waiting: dict[str, tuple[Source | Problem, list[Entry]]] = {}
        for each in self.lists:
            for item, entry in each.remaining():
                waiting.setdefault(item.name, (item, []))[1].append(entry)
        for item, entries in sorted(waiting.values(), key=lambda pair: _place(pair[0])):
            yield from self._select(item, entries)
        # Of the other files, those beside an unlisted video would be orphans.
        stems = {without_extension(name) for name in self._given}
        named = {name for each in self.lists for name in each.named_others()}
        for other in others:
            is_named = not named.isdisjoint((other.name, posixpath.dirname(other.name)))
            if is_named or is_beside_one_of(other.name, stems):
                yield Selected(other)
        broken = (problem for each in self.lists for problem in each.broken)
        yield from map(Selected, (*broken, *self.bad_rows))


def _place(item: Source | Problem) -> tuple[str, int]:
    """Sort members in their archive's order, because gzip can only be read forwards."""
    return (item.archive, item.position) if isinstance(item, Source) else ("", 0)
