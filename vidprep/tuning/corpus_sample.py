"""This module samples a corpus, and estimates the corpus's totals from the sample."""

from collections.abc import Iterator, Sequence

from vidprep.errors import UsageError
from vidprep.inventory.estimate import Estimate, estimate_total
from vidprep.lists.selection import Selected, VideoList
from vidprep.media.description import Span
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.sampling import random_sample
from vidprep.sources.source import Source


class CorpusSample:
    """A CorpusSample holds a seeded sample of the videos, and the count and size of them all."""

    def __init__(
        self, fetcher: Fetcher, count: int, seed: int, listed: VideoList | None = None
    ) -> None:
        self.videos = self.bytes = 0
        chosen = random_sample(self._counting(fetcher, listed), count, seed)
        if not chosen:
            what = "none of the listed videos is" if listed else "no videos found"
            raise UsageError(f"{what} in {fetcher.root.whole}")
        self.sample = [source for source, _ in chosen]
        self.spans = {source.name: spans for source, spans in chosen}

    def _counting(
        self, fetcher: Fetcher, listed: VideoList | None
    ) -> Iterator[tuple[Source, Sequence[Span | None]]]:
        found = Discovery(fetcher)
        if listed:
            found.is_listed = listed.lists_exactly
        for item, spans, _ in listed.select(found) if listed else map(Selected, found):
            if isinstance(item, Source):
                self.videos += 1
                self.bytes += item.size
                yield item, spans

    def total(self, sources: Sequence[Source], values: Sequence[float]) -> Estimate:
        """Estimate the corpus's sum of a value that was measured on these sources.

        The rest of the sample failed, and counts as 0.
        """
        measured = {source.name: value for source, value in zip(sources, values, strict=True)}
        return estimate_total(
            [measured.get(source.name, 0.0) for source in self.sample],
            [source.size for source in self.sample],
            self.videos,
            self.bytes,
            len(self.sample) / self.videos,
        )
