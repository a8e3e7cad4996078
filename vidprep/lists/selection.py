"""This module narrows what discovery finds to what a list names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.fields import VideoField, span_fields
from vidprep.lists.matching import Matcher, Readings, describe_ambiguity
from vidprep.lists.reading import errors_prefixed, read_table
from vidprep.media.description import Span
from vidprep.sources.file_types import is_beside_one_of, without_extension
from vidprep.sources.source import CONTAINER_FAULTS, Problem, Source
from vidprep.storage.locations import Location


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


class VideoList:
    """A VideoList holds the videos and the segments that `--list` names."""

    def __init__(
        self, file: Location, root: str, column: str | None, start: str | None, end: str | None
    ) -> None:
        self._listed: dict[Readings, _Listed] = {}
        with errors_prefixed(file):
            table = read_table(file, (column, start, end))
            if table.rows:
                bounds = span_fields(table, start, end)
                video = VideoField(table, column, is_segmented=bounds is not None)
            for row in table.rows:
                with errors_prefixed(row.where):
                    for name, readings in video.mentions(row):
                        listed = self._listed.setdefault(readings, _Listed(name))
                        listed.spans[bounds.span(row) if bounds else None] = None
            if not self._listed:
                raise UsageError("it names no video")
        self._matcher: Matcher[Source | Problem] = Matcher(self._listed, root)
        self._given: dict[str, set[Span | None]] = {}

    def lists_exactly(self, name: str) -> bool:
        return self._matcher.lists_exactly(name)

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
            elif isinstance(item, Problem) and item.kind in CONTAINER_FAULTS:
                yield Selected(item)
            elif certain := self._matcher.offer(item.name, item):
                yield from self._select(item, [self._listed[readings] for readings in certain])
        waiting: dict[str, tuple[Source | Problem, list[_Listed]]] = {}
        for readings, listed in self._listed.items():
            match = self._matcher.match(readings)
            if match is None:
                item = Problem(listed.name, "missing", "it is listed, but is not in the source")
            elif len(match.sources) > 1:
                item = Problem(listed.name, "ambiguous", describe_ambiguity(match))
            else:
                (item,) = match.sources.values()
            waiting.setdefault(item.name, (item, []))[1].append(listed)
        for item, entries in sorted(waiting.values(), key=lambda pair: _place(pair[0])):
            yield from self._select(item, entries)
        # Of the other files, those beside an unlisted video would be orphans.
        stems = {without_extension(name) for name in self._given}
        yield from (Selected(other) for other in others if is_beside_one_of(other.name, stems))


def _place(item: Source | Problem) -> tuple[str, int]:
    """Sort members in their archive's order, because gzip can only be read forwards."""
    return (item.archive, item.position) if isinstance(item, Source) else ("", 0)
