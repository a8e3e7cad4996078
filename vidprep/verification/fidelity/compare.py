"""Comparison of sampled output frames with the source, as read by decord and by PyAV."""

import random
from collections.abc import Sequence
from itertools import pairwise

from vidprep.errors import VideoError
from vidprep.verification.fidelity.case import ComparisonResult, OutputSample, OutputUnderTest
from vidprep.verification.fidelity.comparison import Comparison
from vidprep.verification.fidelity.filtered_comparison import FilteredComparison
from vidprep.verification.fidelity.reference_readers import (
    DecordReader,
    FrameFormat,
    ReferenceReader,
    SequentialReader,
    read_frame_format,
)


def sample_output(path: str, count: int, seed: str, with_decord: bool) -> OutputSample:
    read_frame_format(path)  # Raises for a playlist, whose entries decord would open.
    reader: ReferenceReader = DecordReader(path) if with_decord else SequentialReader(path)
    total, chance = len(reader.times), random.Random(seed)
    # One frame from each equal stretch, so that the sample covers the whole output.
    edges = [total * n // min(count, total) for n in range(min(count, total) + 1)]
    indices = [chance.randrange(start, stop) for start, stop in pairwise(edges)]
    if with_decord:
        chance.shuffle(indices)
    frames = dict(sorted(reader.frames(indices), key=lambda pair: pair[0]))
    return OutputSample(reader.times, frames)


def _compare(
    reader: ReferenceReader,
    frame_format: FrameFormat,
    cases: Sequence[OutputUnderTest],
    *,
    search: bool,
) -> list[ComparisonResult]:
    comparisons = pending = [
        FilteredComparison(case, reader, frame_format)
        if case.recipe and case.recipe.vf
        else Comparison(case, reader, frame_format, search=search)
        for case in cases
    ]
    while pending:
        for index, pixels in reader.frames(sorted({i for each in pending for i in each.wanted})):
            for comparison in pending:
                if index in comparison.wanted:
                    comparison.add_source_frame(index, pixels)
        pending = [comparison for comparison in pending if comparison.turns_out_cropped()]
    return [comparison.result() for comparison in comparisons]


def _deinterlaces(cases: Sequence[OutputUnderTest], frame_format: FrameFormat) -> bool:
    return frame_format.is_interlaced and any(
        case.recipe and case.recipe.deinterlace for case in cases
    )


def compare_with_decord(
    source: str, cases: Sequence[OutputUnderTest]
) -> list[ComparisonResult] | None:
    """Compare outputs with decord's source frames. None if deinterlaced; raise if mirrored."""
    frame_format = read_frame_format(source)
    if frame_format.is_mirrored:
        raise VideoError("misread", "it ignores the source's mirror flag")
    if _deinterlaces(cases, frame_format):
        return None
    return _compare(DecordReader(source), frame_format, cases, search=False)


def compare_with_pyav(source: str, cases: Sequence[OutputUnderTest]) -> list[ComparisonResult]:
    """Compare outputs with a sequential PyAV decode of the source, and return a result for each.

    If any has a problem, compare all again over a wider time range, and return those results.
    """
    frame_format = read_frame_format(source)
    reader = SequentialReader(source, deinterlace=_deinterlaces(cases, frame_format))
    results = _compare(reader, frame_format, cases, search=False)
    if not any(result.problems for result in results):
        return results
    # Grain that goes below black is clipped in RGB, which brightens a frame that is scaled there.
    first = cases[0]
    is_whole = Comparison(first, reader, frame_format, search=False).shows_whole_frames
    sizes = {case.sampled.size for case in cases}
    if is_whole and len(sizes) == 1 and not (first.recipe and first.recipe.vf):
        reader.size = first.sampled.size
    # Only now is it worth looking further off in time.
    again = _compare(reader, frame_format, cases, search=True)
    for result, earlier in zip(again, results, strict=True):
        result.needed_second_look = bool(earlier.problems)
    return again
