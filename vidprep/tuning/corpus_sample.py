"""This module samples a corpus, and estimates the corpus's totals from the sample."""

import statistics
from collections.abc import Iterator, Sequence

from vidprep.errors import UsageError
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.sampling import random_sample
from vidprep.sources.source import Source


class CorpusSample:
    """A CorpusSample holds a seeded sample of the videos, and the count and size of them all."""

    def __init__(self, fetcher: Fetcher, count: int, seed: int) -> None:
        self.videos = self.bytes = 0
        self.sample = random_sample(self._counting(fetcher), count, seed)
        if not self.sample:
            raise UsageError(f"no videos found in {fetcher.root.whole}")

    def _counting(self, fetcher: Fetcher) -> Iterator[Source]:
        for item in Discovery(fetcher):
            if isinstance(item, Source):
                self.videos += 1
                self.bytes += item.size
                yield item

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
