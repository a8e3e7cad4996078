"""A random sample of a corpus, and the encoding and timing of recipes on it."""

import itertools
import os
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from vidprep.benchmark.timing import Reading, time_reading
from vidprep.errors import UsageError, VideoError, logger
from vidprep.inventory.excerpt import libav_request
from vidprep.inventory.prediction import Estimate, estimate_total
from vidprep.lists.entries import Selected, VideoList
from vidprep.media.description import Span
from vidprep.readers.frame_reader import read_video
from vidprep.readers.libraries import load_reader, short_message
from vidprep.readers.samplers import Sampler
from vidprep.recipe import Recipe
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.frame_numbers import clock_of_file
from vidprep.sources.sampling import random_sample
from vidprep.sources.source import Source
from vidprep.text import escape_if_needed
from vidprep.tuning.decoded_sample import DecodedSample, Encoding, decode_sample, encode
from vidprep.verification.fidelity.metrics import Plane
from vidprep.verification.model import Model
from vidprep.workers.child import Child
from vidprep.workers.pool import Pool

_TIMEOUT = 120


class CorpusSample:
    """A seeded sample of the videos in SRC, with the count and the bytes of them all."""

    def __init__(
        self, fetcher: Fetcher, count: int, seed: int, listed: VideoList | None = None
    ) -> None:
        self.videos = self.bytes = 0
        chosen = random_sample(self._count_videos(fetcher, listed), count, seed)
        if not chosen:
            what = "none of the listed videos is" if listed else "no videos found"
            raise UsageError(f"{what} in {fetcher.root.whole}")
        self.sample = [source for source, _ in chosen]
        self.counting = listed.counting if listed else None
        self.spans = {source.name: spans for source, spans in chosen}

    def _count_videos(
        self, fetcher: Fetcher, listed: VideoList | None
    ) -> Iterator[tuple[Source, Sequence[Span | None]]]:
        found = Discovery(fetcher)
        if listed:
            found.is_wanted = listed.lists_exactly
        for item, spans, _ in listed.select(found) if listed else map(Selected, found):
            if isinstance(item, Source):
                self.videos += 1
                self.bytes += item.size
                yield item, spans

    def total(self, sources: Sequence[Source], values: Sequence[float]) -> Estimate:
        """Estimate the corpus's sum of `values` of `sources`. Other sampled videos count as 0."""
        measured = {source.name: value for source, value in zip(sources, values, strict=True)}
        return estimate_total(
            [measured.get(source.name, 0.0) for source in self.sample],
            [source.size for source in self.sample],
            self.videos,
            self.bytes,
            len(self.sample) / self.videos,
        )


@dataclass(frozen=True, eq=False)
class SampledVideo:
    source: Source
    decoded: DecodedSample


class TrialRunner:
    """Encodes the sample's clips with any recipe, and times the reading of the results."""

    def __init__(
        self,
        pool: Pool,
        folder: str,
        reader: str,
        sampler: Sampler,
        seed: int,
        embedder: Model | None = None,
    ) -> None:
        self.embedder = embedder
        self._source_vectors: dict[SampledVideo, Plane] = {}
        self._cosines: dict[tuple[Recipe, SampledVideo], list[float]] = {}
        self._pool, self._reader, self._sampler, self._seed = pool, reader, sampler, seed
        self._paths = (os.path.join(folder, f"{number}.mp4") for number in itertools.count())
        self._encodings: dict[tuple[Recipe, SampledVideo], Encoding] = {}
        self.clips: list[SampledVideo] = []

    def decode(
        self, corpus: CorpusSample, recipe: Recipe, fetcher: Fetcher, files: ExitStack
    ) -> None:
        def left_out(source: Source, error: VideoError) -> None:
            name = escape_if_needed(source.name)
            logger.warning("%s is left out: %s", name, short_message(error))

        def decode_one(child: Child, item: tuple[Source, str, str]) -> SampledVideo | None:
            source, path, target = item
            # The frames are kept in the source's colours, from which any codec's can be made.
            plain = replace(recipe, codec="h264")
            spans = corpus.spans[source.name]
            try:
                if corpus.counting:
                    clock = child.call(clock_of_file, source, path, timeout=_TIMEOUT)
                    spans = corpus.counting.spans(spans, clock)
                arguments = libav_request(path, plain, spans), target, bool(self.embedder)
                return SampledVideo(source, child.call(decode_sample, *arguments, timeout=_TIMEOUT))
            except VideoError as error:
                left_out(source, error)
                return None

        items = []
        for source in sorted(corpus.sample, key=lambda source: (source.archive, source.position)):
            try:
                path = files.enter_context(fetcher.local(source))
                items.append((source, path, next(self._paths)))
            except VideoError as error:
                left_out(source, error)
        self.clips = [clip for clip in self._pool.map(decode_one, items) if clip]
        if not self.clips:
            raise UsageError("none of the sampled videos can be decoded")

    def encode(self, recipe: Recipe, clips: Sequence[SampledVideo]) -> list[Encoding]:
        def encode_one(child: Child, item: tuple[SampledVideo, str]) -> Encoding:
            return child.call(encode, item[0].decoded, recipe, item[1], timeout=_TIMEOUT)

        new = [(clip, next(self._paths)) for clip in clips if (recipe, clip) not in self._encodings]
        for (clip, _), encoding in zip(new, self._pool.map(encode_one, new), strict=True):
            self._encodings[recipe, clip] = encoding
        return [self._encodings[recipe, clip] for clip in clips]

    def cosines(self, recipe: Recipe, clips: Sequence[SampledVideo]) -> list[list[float]]:
        """Return, per clip, the cosines of a few frames' embeddings before and after encoding."""
        assert self.embedder
        embed = self.embedder.frame_embeddings
        for clip, encoding in zip(clips, self.encode(recipe, clips), strict=True):
            if clip not in self._source_vectors:
                self._source_vectors[clip] = embed(clip.decoded.source_frames())
            if (recipe, clip) not in self._cosines:
                vectors = embed(list(read_video(encoding.path, clip.decoded.embedded)))
                self._cosines[recipe, clip] = (vectors * self._source_vectors[clip]).sum(1).tolist()
        return [self._cosines[recipe, clip] for clip in clips]

    def _read(self, child: Child, clip: SampledVideo, path: str | None, draw: int) -> float:
        """Return the CPU seconds to read one training sample, from `path` or else the source."""
        plan, picture = clip.decoded.plan, clip.decoded.picture
        seed = f"{self._seed} {draw} {escape_if_needed(clip.source.name)}"
        picks = self._sampler.pick(plan.frames, float(plan.fps), seed)
        reading = Reading(
            self._reader,
            path or str(clip.decoded.source.video),
            picks.after if path else picks.before,
            None if path else (picture.width, picture.height),
            seeks_each_frame=self._sampler.seeks_each_frame,
        )
        load_reader(child.call, self._reader)
        cpu = child.call(time_reading, reading, timeout=_TIMEOUT).cpu
        return cpu / (clip.decoded.share if self._sampler.reads_throughout else 1)

    def time(
        self, recipes: Sequence[Recipe], clips: Sequence[SampledVideo], rounds: int
    ) -> list[list[float]]:
        """Return the median CPU seconds to read each clip's encoding, as `[recipe][clip]`."""
        encodings = [self.encode(recipe, clips) for recipe in recipes]
        samples: list[list[list[float]]] = [[[] for _ in clips] for _ in recipes]
        for draw, (at, clip) in itertools.product(range(rounds), enumerate(clips)):
            for which in range(len(recipes))[:: -1 if draw % 2 else 1]:
                cpu = self._read(self._pool.children[0], clip, encodings[which][at].path, draw)
                samples[which][at].append(cpu)
        return [[statistics.median(times) for times in by_clip] for by_clip in samples]

    def time_sources(self, clips: Sequence[SampledVideo]) -> list[float | None]:
        def read_one(child: Child, clip: SampledVideo) -> float | None:
            try:
                return self._read(child, clip, None, 0)
            except VideoError:
                return None

        return list(self._pool.map(read_one, clips))
