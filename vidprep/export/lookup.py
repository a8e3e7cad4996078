"""This module finds the record that each name in an annotation file means."""

from contextlib import suppress
from functools import cached_property, partial

from vidprep.compression.clips import due_clips
from vidprep.compression.layout import Layout
from vidprep.errors import StorageError, UsageError
from vidprep.lists.fields import Mention
from vidprep.lists.hints import NearMatches
from vidprep.lists.matching import Match, Matcher, describe_ambiguity
from vidprep.manifest.header import Header
from vidprep.manifest.index import open_index
from vidprep.manifest.manifest import Manifest
from vidprep.manifest.records import PRUNED, Record, clip_step, was_found
from vidprep.media.description import Span
from vidprep.sources.file_types import is_excluded, is_image, is_video
from vidprep.storage.locations import open_store
from vidprep.storage.store import Store


class UnknownVideo(UsageError):
    """A name fits no record."""


class RecordLookup:
    """A RecordLookup matches the names of one file against a corpus's records."""

    def __init__(
        self,
        out: Store,
        header: Header,
        manifest: Manifest,
        mentions: list[Mention],
        folder: str,
        prefix: str | None,
    ) -> None:
        self._header, self._manifest = header, manifest
        self._layout = Layout.parse(header.layout)
        listed = {mention.readings for mention in mentions}
        self._new_matcher = partial(
            Matcher[str], listed, header.source_root, folder=folder, prefix=prefix
        )
        # A listed name that was once missing must not hide a file that answers to it now.
        self._found, self._only_listed = self._new_matcher(), self._new_matcher()
        self._pruned = {(each.source_name, each.span): each for each in _read_pruned(out)}
        for record in (*manifest, *self._pruned.values()):
            matcher = (
                self._found if was_found(record) or not _was_missing(record) else self._only_listed
            )
            matcher.offer(record.source_name, record.source_name)
        self._cut = {record.source_name for record in manifest if record.span}
        self._recipe, self._clips_of = header.known_recipe(), dict[str, list[Record]]()
        for record in filter(clip_step, manifest):
            self._clips_of.setdefault(record.source_name, []).append(record)
        self._current = {record.source_name for record in manifest}
        self._pruned_sources = {record.source_name: record for record in self._pruned.values()}

    @cached_property
    def _frame_folders(self) -> Matcher[str]:
        matcher = self._new_matcher()
        with suppress(StorageError):
            for folder in open_store(self._header.source_root).walk():
                if any(map(is_image, folder.files)):
                    matcher.offer(folder.prefix[:-1], "")
        return matcher

    def is_no_video(self, mention: Mention) -> bool:
        """Tell whether a name is that of a folder of frames, or of an excluded file."""
        if self._found.match(mention.readings):
            return False
        if is_excluded(mention.name, self._header.exclude):
            return True
        return not is_video(mention.name) and bool(self._frame_folders.match(mention.readings))

    def _match(self, mention: Mention) -> Match[str]:
        found, missing = (each.match(mention.readings) for each in (self._found, self._only_listed))
        # But a whole path that is missing does not mean a namesake in a deeper folder.
        is_exact = missing and is_video(mention.name) and mention.name in missing.sources
        is_deeper = found and found.base == "any" and mention.name not in found.sources
        if match := missing if is_exact and is_deeper else found or missing:
            return match
        raise UnknownVideo(f"the manifest does not know {mention.name}; compress it first")

    def hint(self, mentions: list[Mention], column: str | None) -> str | None:
        near = NearMatches([mention.name for mention in mentions], column)
        for record in filter(was_found, self._manifest):
            near.offer(record.source_name)
        return near.hint()

    def _clips(self, source: str, segment: Span | None) -> list[Record]:
        """Return the records of the clips that a row stands for, or of its failure."""
        if self._layout.is_listed and segment is None:
            raise UsageError(
                f"{source} was cut into segments; give --start-column and --end-column"
            )
        if segment and not self._layout.is_listed:
            raise UsageError(f"{source} was cut into clips as a whole, not by this row's times")
        own = self._clips_of.get(source, [])
        spans: list[Span | None] = [*due_clips(self._recipe, segment, own)] or [segment]
        records = (self._manifest.get(source, s) or self._pruned.get((source, s)) for s in spans)
        found = [record for record in records if record]
        if not found and (failed := self._manifest.get(source, segment)):
            return [failed]
        if not found and not own and source in self._pruned_sources:
            return [self._pruned_sources[source]]
        if len(found) < len(spans):
            raise UsageError(f"the manifest lacks clips of {source}; compress it first")
        return [record for record in found if not record.error] or found[:1]

    def find(self, mention: Mention, span: Span | None) -> tuple[Match[str], list[Record]]:
        """Return how a name matches, and the record of its output or of each of its clips."""
        match = self._match(mention)
        if self._current.isdisjoint(match.sources):
            return match, [self._pruned_sources[next(iter(match.sources))]]
        match = match._replace(sources={n: n for n in match.sources if n in self._current})
        if len(match.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(match)}")
        (source,) = match.sources
        if self._layout.has_clips:
            return match, self._clips(source, span)
        if source in self._cut and self._layout.kind == "chunks":
            raise UsageError(f"{source} was split into chunks, so no one file stands for this row")
        if source in self._cut and span is None:
            raise UsageError(
                f"{source} was cut into segments; give --start-column and --end-column"
            )
        record = self._manifest.get(source, span if source in self._cut else None)
        record = record or self._pruned.get((source, span))
        if record is None:
            raise UsageError(f"the manifest has no segment {span} of {source}; compress it first")
        return match, [record]


def _was_missing(record: Record) -> bool:
    return bool(record.error and record.error.kind in ("missing", PRUNED))


def _read_pruned(out: Store) -> list[Record]:
    with open_index(out) as index:
        records = (
            record for name in index.failed_with(PRUNED) for record in index.records_of(name)
        )
        return [record for record in records if record.error and record.error.kind == PRUNED]
