"""The matching of the names in a list to the sources that a corpus has recorded."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.errors import UsageError
from vidprep.lists.fields import Mention
from vidprep.lists.matching import Match, Matcher, describe_ambiguity, folder_within
from vidprep.manifest.index import read_pruned
from vidprep.manifest.records import PRUNED, Record, was_found
from vidprep.sources.file_types import is_video


class UnknownVideo(UsageError):
    """The error for a listed name that fits no record."""


class SourceLookup:
    """The sources, current or pruned, that the names in the list `file` mean.

    `prefix` is the folder at the start of the listed paths that stands for the source root.
    """

    def __init__(
        self, corpus: Corpus, file: str, mentions: Iterable[Mention], prefix: str | None
    ) -> None:
        listed, root = {mention.readings for mention in mentions}, corpus.header.source_root
        folder = folder_within(file, corpus.out.root, root)
        self.new_matcher = partial(Matcher[Any], listed, folder=folder, prefix=prefix)
        """A function that takes a root, and returns an empty Matcher for the list's names."""
        # A listed name that was once missing must not hide a file that answers to it now.
        self._found, self._missing = self.new_matcher(root), self.new_matcher(root)
        self.pruned = read_pruned(corpus.out)
        for record in self.pruned:
            self._offer(record, is_current=False)
        for record in corpus.records():
            self._offer(record, is_current=True)

    def _offer(self, record: Record, *, is_current: bool) -> None:
        is_absent = record.error and record.error.kind in ("missing", PRUNED)
        matcher = self._missing if is_absent and not was_found(record) else self._found
        matcher.offer(record.source_name, is_current)

    def has_file(self, mention: Mention) -> bool:
        """Tell whether a name fits a source that `compress` found, whether or not it failed."""
        return self._found.match(mention.readings) is not None

    def find(self, mention: Mention) -> tuple[str, Match[bool]]:
        """Return the source that a name means, and how it matches. Raise unless there is one."""
        found, missing = (each.match(mention.readings) for each in (self._found, self._missing))
        # A whole path that is missing does not mean a namesake in a deeper folder.
        is_exact = missing and is_video(mention.name) and mention.name in missing.sources
        is_deeper = found and found.base == "any" and mention.name not in found.sources
        match = missing if is_exact and is_deeper else found or missing
        if match is None:
            raise UnknownVideo(f"the manifest does not know {mention.name}; compress it first")
        current = [name for name, is_current in match.sources.items() if is_current]
        if len(current) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(current)}")
        return next(iter(current or match.sources)), match
