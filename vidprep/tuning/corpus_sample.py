"""This module samples a corpus, and estimates the corpus's totals from the sample."""

import statistics
from collections.abc import Iterator, Sequence

from vidprep.errors import UsageError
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

    def total(self, sources: Sequence[Source], values: Sequence[float]) -> float:
        """Estimate the corpus's sum of a value that was measured on these sources.

        The rest of the sample failed, and counts as 0. The sample's mean is corrected for how much
        larger or smaller its files are than the corpus's, as far as the value grows with a file's
        size.
        """
        measured = {source.name: value for source, value in zip(sources, values, strict=True)}
        sizes = [float(source.size) for source in self.sample]
        values = [measured.get(source.name, 0.0) for source in self.sample]
        mean_size, mean = statistics.fmean(sizes), statistics.fmean(values)
        slope = proportional = mean / mean_size
        if len(set(sizes)) > 2:
            slope = min(max(statistics.linear_regression(sizes, values).slope, 0), proportional)
        return self.videos * mean + slope * (self.bytes - self.videos * mean_size)
