"""Seeded property tests of the pure planner."""

from fractions import Fraction
from itertools import accumulate

import pytest
from hypothesis import given, settings, strategies as st
from videos import due

from vidprep.corpus.layout import Chunks
from vidprep.errors import VideoError
from vidprep.media.plan import plan_frames, plan_spans
from vidprep.media.sizes import output_size
from vidprep.media.timeline import Timeline
from vidprep.profiles import load_recipe

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
RATES = st.sampled_from([0.5, 1, 3, 7.5, 25, "30000/1001", 60])
SIDES = st.integers(2, 8000)


@st.composite
def timelines(draw):
    unit = Fraction(1, draw(st.sampled_from([25, 600, 1000, 90000])))
    gaps = st.integers(max(1, int(0.002 / unit)), int(0.4 / unit))
    *ticks, end = accumulate(draw(st.lists(gaps, min_size=1, max_size=60)), initial=0)
    return Timeline(ticks, unit, end * unit, range(len(ticks)))


def times(timeline):
    return [tick * timeline.time_base for tick in timeline.ticks]


@seeded
@given(timelines(), RATES)
def test_each_frame_is_the_one_on_screen(timeline, fps):
    plan = plan_frames(timeline, load_recipe(fps=fps))
    assert list(plan.frames) == due(times(timeline), timeline.duration, fps)
    assert plan.fps == Fraction(fps)


@seeded
@given(timelines(), RATES, st.floats(0, 0.9), st.integers(1, 5000))
def test_a_span_starts_its_own_count(timeline, fps, share, length):
    start = Fraction(int(timeline.duration * 1000 * share), 1000)
    end = start + Fraction(length, 1000)
    plan = plan_frames(timeline, load_recipe(fps=fps), (float(start), float(end)))
    assert list(plan.frames) == due(times(timeline), min(end, timeline.duration), fps, start)
    assert ("span-clipped" in plan.warnings) == (end > timeline.duration + Fraction(1, 2000))


@seeded
@given(timelines(), st.sampled_from([1, 3, 30]), st.integers(1, 5))
def test_chunks_join_up_to_the_whole(timeline, fps, seconds):
    recipe = load_recipe(fps=fps)
    chunks = plan_spans(timeline, Chunks(recipe, seconds), None, 0)
    assert [n for chunk in chunks for n in chunk.frames] == list(
        plan_frames(timeline, recipe).frames
    )
    assert all(len(chunk.frames) == fps * seconds for chunk in chunks[:-1])


@seeded
@given(timelines(), st.integers(1, 8), st.integers(8, 20))
def test_the_rate_adapts_to_the_frame_bounds(timeline, low, high):
    plan = plan_frames(timeline, load_recipe(fps=2, min_frames=low, max_frames=high))
    natural = len(due(times(timeline), timeline.duration, 2))
    assert len(plan.frames) == min(max(natural, low), high)
    assert list(plan.frames) == due(times(timeline), timeline.duration, plan.fps)
    assert ("adapted" in plan.transforms[0]) == (not low <= natural <= high)


@seeded
@given(SIDES, SIDES)
def test_the_short_side_is_set_and_nothing_is_enlarged(width, height):
    ours = output_size(width, height, load_recipe())
    if min(width, height) <= 224:
        assert ours == (width // 2 * 2, height // 2 * 2)
    else:
        assert min(ours) == 224 and max(ours) % 2 == 0
        assert abs(max(ours) - max(width, height) * 224 / min(width, height)) <= 1
    assert (ours[0] - ours[1]) * (width - height) >= 0


@seeded
@given(st.integers(28, 8000), st.integers(28, 8000))
def test_vlm_sides_are_multiples_within_the_budget(width, height):
    across, down = output_size(width, height, load_recipe("vlm"))
    assert across % 28 == down % 28 == 0
    assert 0 < across * down <= 602112 and across <= width and down <= height


def test_a_few_frames_spread_over_years_are_refused():
    timeline = Timeline([0, 1, 10**8], Fraction(1), Fraction(10**8 + 1), range(3))
    with pytest.raises(VideoError, match="absurd"):
        plan_frames(timeline, load_recipe())
