"""The matching of the names in a list to the sources that a corpus has recorded."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.errors import UsageError
from vidprep.lists.evidence import Evidence, Videos
from vidprep.lists.matching import Match, Matcher, describe_ambiguity
from vidprep.lists.names import Mention
from vidprep.manifest.index import read_pruned
from vidprep.manifest.records import PRUNED, was_found
from vidprep.sources.file_types import is_video


def recorded_videos(corpus: Corpus, *, with_outputs: bool = False) -> Videos:
    """Return the sources that a corpus has ever found, as what a list may name."""

    # Chunks are named by bare numbers, which any column of numbers would fit.
    with_outputs = with_outputs and not corpus.layout.is_one_stream

    def names() -> Iterator[str]:
        for record in filter(was_found, chain(corpus.records(), read_pruned(corpus.out))):
            yield record.source_name
            if with_outputs and record.output_name not in (None, record.source_name):
                yield record.output_name or ""

    return Videos(corpus.header.source_root, names, corpus.out.root)


class UnknownVideo(UsageError):
    """The error for a listed name that fits no record."""


class SourceLookup:
    """The sources, current or pruned, that the names in one list mean."""

    def __init__(self, corpus: Corpus, evidence: Evidence, mentions: Iterable[Mention]) -> None:
        listed, root = {mention.readings for mention in mentions}, corpus.header.source_root
        self._evidence, self._listed = evidence, listed
        # A listed name that was once missing must not hide a file that answers to it now.
        self._found, absent = self.new_matcher(root), list[tuple[str, bool]]()
        self.pruned = read_pruned(corpus.out)
        for is_current, records in ((False, self.pruned), (True, corpus.records())):
            for record in records:
                if (
                    record.error
                    and record.error.kind in ("missing", PRUNED)
                    and not was_found(record)
                ):
                    absent.append((record.source_name, is_current))
                else:
                    self._found.offer(record.source_name, is_current)
        self._missing = self.new_matcher(root) if absent else Matcher[bool]((), root)
        for name, is_current in absent:
            self._missing.offer(name, is_current)

    def new_matcher(self, root: str) -> Matcher[Any]:
        """Return an empty Matcher for the list's names, among the files under `root`."""
        return self._evidence.new_matcher(self._listed, root)

    def matched(self) -> set[str]:
        """Return the sources that were found, and that some listed name fits best."""
        return self._found.matched()

    def has_file(self, mention: Mention) -> bool:
        """Tell whether a name fits a source that `compress` found, whether or not it failed."""
        return self._found.match(mention.readings) is not None

    def find(self, mention: Mention) -> tuple[str, Match[bool]]:
        """Return the source that a name means, and how it matches. Raise unless there is one."""
        found, missing = self._found.match(mention.readings), self._missing.match(mention.readings)
        match = found or missing
        # A whole path that is missing does not mean a namesake in a deeper folder.
        if found and missing and is_video(mention.name) and mention.name in missing.sources:
            match = missing if found.base == "any" and mention.name not in found.sources else found
        if match is None:
            raise UnknownVideo(f"the manifest does not know {mention.name}; compress it first")
        current = [name for name, is_current in match.sources.items() if is_current]
        if len(current) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(current)}")
        return next(iter(current or match.sources)), match
