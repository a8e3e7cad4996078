"""These pure functions say which clips of a fixed length a video, or a segment of it, gives."""

import math
from fractions import Fraction

from vidprep.media.description import Span
from vidprep.recipe import Recipe

# A clip's last moment must lie this far before the end. A segment's two ends may each move by a
# millisecond to the start of a frame, and no clip may then reach into the next shot.
_VIDEO_MARGIN, _SEGMENT_MARGIN = Fraction(501, 10**6), Fraction(2501, 10**6)


def clip_seconds(recipe: Recipe) -> Fraction:
    assert recipe.clip_frames and recipe.rate
    return recipe.clip_frames / recipe.rate


def clip_spans(
    recipe: Recipe, segment: Span | None, duration: float, start_offset: float
) -> list[Span]:
    """Return the clips of a segment, or with None of the whole video, in whole milliseconds.

    It needs only what a record holds, so a rerun can tell which clips are due without the source.
    """
    assert recipe.clip_frames and recipe.rate
    start, end = Fraction(0), Fraction(str(duration))
    if segment:
        end += Fraction(str(start_offset)) if recipe.clock == "player" else 0
        start, end = Fraction(str(segment[0])), min(end, Fraction(str(segment[1])))
    margin = _SEGMENT_MARGIN if segment else _VIDEO_MARGIN
    count = math.ceil((end - start - margin) * recipe.rate) // recipe.clip_frames
    length = clip_seconds(recipe)
    edges = [float(round(min(start + n * length, end), 3)) for n in range(count + 1)]
    return [(edges[n], edges[n + 1]) for n in range(count)]
