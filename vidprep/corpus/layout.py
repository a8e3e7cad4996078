"""The layouts of a corpus: the ways to divide a source into outputs, and their file names."""

import math
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import ClassVar, NamedTuple

from vidprep.corpus.frame_times import picture_time
from vidprep.corpus.naming import base_name, in_milliseconds
from vidprep.errors import UsageError
from vidprep.manifest.header import Header
from vidprep.manifest.records import OK, Record, clip_step, requested_span
from vidprep.media.description import Span
from vidprep.recipe import Recipe
from vidprep.sources.file_types import TARS, is_video, without_extension
from vidprep.sources.source import Source

LISTED_PRECISION = 0.0011
"""Seconds by which a time may be off, since lists and file names round to milliseconds."""
# A source that overruns a chunk's end by no more than a container's rounding gets no next chunk.
_ROUNDING_MICROSECONDS = 500
# A clip's last moment must lie this far before the end. A segment's two ends may each move by a
# millisecond to the start of a frame, and no clip may then reach into the next shot.
_VIDEO_MARGIN, _SEGMENT_MARGIN = Fraction(501, 10**6), Fraction(2501, 10**6)


class Stretch(NamedTuple):
    """The frames from `start` to `end` seconds in one source's outputs `first` to `stop - 1`."""

    first: int
    stop: int
    start: float = -math.inf
    end: float = math.inf


class Spans:
    """The sorted spans of one source's outputs, indexed so that a search takes log time."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.numbers = {span: at for at, span in enumerate(spans)}
        self.starts, self.ends = ([span[side] for span in self.numbers] for side in (0, 1))
        self.latest_ends = list(accumulate(self.ends, max))
        """For each span, the latest end among it and those before it, since spans may overlap."""

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True)
class Layout:
    """A way to divide sources into outputs. This base class makes one output of each source.

    A `segment` below is the start and end that a row of a list gives, or None for a whole video.
    """

    recipe: Recipe
    name: ClassVar[str] = "whole"
    has_segments: ClassVar[bool] = False
    """Whether a list's times say what is cut from each source."""
    is_one_stream: ClassVar[bool] = False
    """Whether a source's outputs are consecutive parts that are read and filtered as one video."""
    has_clip_captions: ClassVar[bool] = False
    """Whether each output gets its own copy of its source's caption."""
    keeps_tars: ClassVar[bool] = False
    """Whether the outputs of a tar's members go into a tar of the same name."""

    def __str__(self) -> str:
        return self.name

    def spans(self, segment: Span | None, duration: float, offset: float) -> list[Span | None]:
        """Return the span of each output that a segment gives. None stands for the whole video.

        The source lasts `duration` seconds, and starts `offset` seconds after its container.
        """
        return [None]

    def output_name(self, base: str, span: Span | None) -> str:
        """Return the file name for one span of the source that holds this base name."""
        return base

    def produced(self, record: Record) -> bool:
        """Tell whether a successful record's output is one that this layout gives."""
        return record.span is None

    def covering(self, segment: Span, spans: Spans, offset: float) -> list[Stretch]:
        """Return where outputs with these `spans` show a segment that they were not cut for."""
        first = bisect_right(spans.latest_ends, segment[0])
        stop = bisect_left(spans.starts, segment[1])
        return [Stretch(first, stop, *segment)] if first < stop else []

    def due(self, segment: Span | None, known: Record | None) -> list[Span | None]:
        """Return the spans of the records that compressing a segment gives, or of its failure.

        `known` is any record of the source. A successful record gives the source's duration.
        """
        asked = segment if self.has_segments else None
        if known and known.before:
            return self.spans(asked, known.before.duration, known.start_offset or 0) or [asked]
        return [asked]

    def stretches(
        self, segment: Span | None, spans: Spans, duration: float, offset: float
    ) -> list[Stretch]:
        """Return the stretches that a list's row selects from its source's outputs with `spans`."""
        if segment is None and self.is_one_stream:
            return [Stretch(0, len(spans))]
        if segment is None:
            return [Stretch(at, at + 1) for at in range(len(spans))]
        due = self.spans(segment, duration, offset) if self.has_segments else []
        exact = [spans.numbers[span] for span in due if span in spans.numbers]
        return [Stretch(at, at + 1) for at in exact] or self.covering(segment, spans, offset)

    def segment_of(self, record: Record) -> Span | None:
        """Return the listed segment that a record is for, or None if it is for the whole video.

        An output of an earlier layout counts as the whole video's, so any new output replaces it.
        """
        if self.has_segments and (record.status != OK or self.produced(record)):
            return requested_span(record)
        return None

    def name_pattern(self, base: str) -> str:
        """Return the name of any output of this base name, with `*` for the part that varies."""
        one, other = self.output_name(base, (0, 1)), self.output_name(base, (2, 3))
        if one == other:
            return one
        alike = next(at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
        return f"{one[:alike]}*{os.path.splitext(one[alike:])[1]}"

    def has_name(self, record: Record, base: str) -> bool:
        """Tell whether a record's output has the name that goes with this base name."""
        due, name = self.output_name(base, record.span), record.output_name
        # In vidprep 0.1, every chunk ended in `.mp4`.
        return name == due or (record.span is not None and name == f"{without_extension(due)}.mp4")

    def keeps_in_tar(self, source: Source) -> bool:
        return self.keeps_tars and source.kind in TARS


class KeptTars(Layout):
    """Whole videos, with each tar's outputs and other members in a tar of the same name."""

    keeps_tars = True


class Segments(Layout):
    """One output for each listed segment, as `a.mp4/<start ms>-<end ms>.mp4`."""

    name = "segments"
    has_segments = True

    def spans(self, segment: Span | None, duration: float, offset: float) -> list[Span | None]:
        return [segment]

    def output_name(self, base: str, span: Span | None) -> str:
        return f"{base}/{in_milliseconds(span)}.mp4" if span else base

    def produced(self, record: Record) -> bool:
        return record.span is not None and self.has_name(record, base_name(record) or "")

    def covering(self, segment: Span, spans: Spans, offset: float) -> list[Stretch]:
        start, end = (picture_time(time, self.recipe, offset) for time in segment)
        at = bisect_left(spans.latest_ends, segment[1])
        is_around = at < len(spans) and spans.starts[at] <= segment[0]
        return [Stretch(at, at + 1, start, end)] if is_around else []


@dataclass(frozen=True)
class Chunks(Layout):
    """Consecutive parts of so many `seconds`, as `a.mp4/<start>.mp4`."""

    seconds: int
    is_one_stream = True

    def __str__(self) -> str:
        return f"chunks of {self.seconds} s"

    def _span(self, start: float, duration: float) -> Span:
        return float(start), min(float(start + self.seconds), duration)

    def spans(self, segment: Span | None, duration: float, offset: float) -> list[Span | None]:
        length = self.seconds * 10**6
        count = max(1, math.ceil((round(duration * 10**6) - _ROUNDING_MICROSECONDS) / length))
        return [self._span(number * self.seconds, duration) for number in range(count)]

    def output_name(self, base: str, span: Span | None) -> str:
        # With keep_names, loaders expect one extension for the folder and for its chunks.
        extension = os.path.splitext(base)[1] if is_video(base) else ".mp4"
        return f"{base}/{span[0]:.0f}{extension}" if span else base

    def produced(self, record: Record) -> bool:
        if not (record.span and record.before) or record.span[0] % self.seconds:
            return False
        is_chunk = record.span == self._span(record.span[0], record.before.duration)
        return is_chunk and self.has_name(record, base_name(record) or "")


class FixedClips(Layout):
    """Back-to-back clips of `clip_frames` frames, as `a_<start ms>-<end ms>.mp4`."""

    name = "clips"
    has_clip_captions = True

    def spans(self, segment: Span | None, duration: float, offset: float) -> list[Span | None]:
        recipe = self.recipe
        assert recipe.clip_frames and recipe.rate
        start, end, margin = Fraction(0), Fraction(str(duration)), _VIDEO_MARGIN
        if segment:
            end += Fraction(str(offset)) if recipe.clock == "player" else 0
            start, end = Fraction(str(segment[0])), min(end, Fraction(str(segment[1])))
            margin = _SEGMENT_MARGIN
        count = math.ceil((end - start - margin) * recipe.rate) // recipe.clip_frames
        edges = (min(start + number * recipe.clip_seconds, end) for number in range(count + 1))
        return list(pairwise(float(round(edge, 3)) for edge in edges))

    def output_name(self, base: str, span: Span | None) -> str:
        stem, extension = os.path.splitext(base)
        return f"{stem}_{in_milliseconds(span)}{extension}" if span else base

    def produced(self, record: Record) -> bool:
        return bool(clip_step(record)) and self.has_segments == bool(requested_span(record))

    def covering(self, segment: Span, spans: Spans, offset: float) -> list[Stretch]:
        start, end = segment[0], segment[1] + LISTED_PRECISION
        begun = range(bisect_left(spans.starts, start), bisect_left(spans.starts, end))
        return [Stretch(at, at + 1) for at in begun if spans.ends[at] <= end]


class ClipsOfSegments(FixedClips):
    """Back-to-back clips of `clip_frames` frames from each listed segment."""

    name = "clips of segments"
    has_segments = True


def choose_layout(
    recipe: Recipe, *, has_segments: bool, chunk: int | None = None, keep_archives: bool = False
) -> Layout:
    """Return the layout that a run's settings ask for."""
    if chunk:
        return Chunks(recipe, chunk)
    if recipe.clip_frames:
        return ClipsOfSegments(recipe) if has_segments else FixedClips(recipe)
    if has_segments:
        return Segments(recipe)
    return KeptTars(recipe) if keep_archives else Layout(recipe)


def stored_layout(header: Header) -> Layout:
    """Return the layout that a corpus's header names."""
    chunks = re.fullmatch(r"chunks of (\d+) s", header.layout)
    layout = choose_layout(
        header.known_recipe(),
        has_segments=header.layout.endswith("segments"),
        chunk=int(chunks[1]) if chunks else None,
        keep_archives=header.keep_archives,
    )
    if str(layout) != header.layout:
        raise UsageError(f"the corpus has the unknown layout {header.layout!r}; upgrade vidprep")
    return layout
