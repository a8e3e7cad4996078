"""The real qwen-vl-utils and transformers take from an output what they take from the source."""

import random
from fractions import Fraction

import loaders
import pytest
from helpers import records
from videos import H264, make, numbers

import vidprep
from vidprep.media.sizes import output_size
from vidprep.media.spacing import choose, torch_linspace
from vidprep.profiles import load_recipe
from vidprep.workers.child import Child

pytestmark = [pytest.mark.slow, pytest.mark.needs("qwen_vl_utils", "torchcodec", "transformers")]
HF_PROFILES = ["qwen2.5-vl-hf", "qwen3-vl-hf", "smolvlm2"]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("loaders")
    make(root / "ntsc.mp4", frames=161, fps="30000/1001")
    make(root / "whole.mkv", frames=75, fps=25, size=(128, 192))
    make(root / "short.mp4", f"-vf scale=1280:720 {H264}", frames=9)
    make(root / "near.mp4", f"-vf scale=640:360 {H264}", frames=5, fps=1)
    make(
        root / "uneven.mp4", rf"-vf select=lt(n\\,20)+not(mod(n\\,3)) -vsync vfr {H264}", frames=91
    )
    return root


@pytest.fixture(scope="module")
def call():
    with Child() as child:
        yield lambda *arguments: child.call(*arguments, timeout=300)


def differences(call, sources, out, profile, settings=()):
    """Return how the loader's inputs differ, but for the times of a video whose rate varies."""
    found = []
    for record in vidprep.Manifest(out):
        paths = sources / record.source, out / record.output
        own, shown = numbers(paths[0]), record.source_frames or range(record.after.frames)
        assert numbers(paths[1]) == [own[number] for number in shown]
        words = call(loaders.differences, *paths, record, profile, settings)
        timing = ("times", "the rate", "the prompt") if record.source == "uneven.mp4" else ()
        found += [(record.source, each) for each in words if not each.startswith(timing)]
    return found


@pytest.mark.parametrize("profile", [*loaders.PATCHES, *HF_PROFILES])
def test_it_takes_the_same_frames_in_the_same_shape(sources, out, call, profile):
    assert vidprep.compress(sources, out, profile=profile).compressed == 5
    assert differences(call, sources, out, profile) == []
    assert vidprep.verify(out).ok


def test_the_comparison_notices_the_profile_of_another_loader(sources, out, call):
    vidprep.compress(sources, out, profile="qwen2.5-vl")
    assert ("ntsc.mp4", "the frames differ") in differences(call, sources, out, "qwen2.5-vl-hf")


def test_a_fixed_count_is_that_of_qwen(sources, out, call):
    vidprep.compress(sources, out, profile="qwen2.5-vl", num_frames=4)
    assert differences(call, sources, out, "qwen2.5-vl", {"nframes": 4}) == []


def test_the_default_rule_of_transformers_takes_all_stored_starts(src, out, call):
    make(src / "long.mp4", frames=61)
    short = make(src / "short.mp4", frames=3)
    with pytest.raises(vidprep.VideoError, match="exceeds total_num_frames"):
        call(loaders.take, short, "llava")
    vidprep.compress(src, out, num_frames=8, spacing="starts")
    for name in ("long.mp4", "short.mp4"):
        assert call(loaders.take, out / name, "llava")["indices"] == list(range(8))
    assert numbers(out / "long.mp4") == call(loaders.take, src / "long.mp4", "llava")["indices"]


@pytest.mark.parametrize("profile", HF_PROFILES)
def test_videos_of_any_length_get_the_processors_frames(call, profile):
    chance, recipe = random.Random(0), load_recipe(profile)
    rates = [Fraction(rate) for rate in (12, 25, 30, 60, "30000/1001", "24000/1001")]
    totals = [chance.randrange(2, 10 ** chance.randrange(2, 6)) for _ in range(100)]
    videos = [(total, total / chance.choice(rates)) for total in totals]
    plans = [choose(range(total), seconds, recipe) for total, seconds in videos]
    outputs = [(len(shown), len(shown) / rate) for shown, rate in plans]
    before, after = (
        call(loaders.frames_taken, profile, [(n, float(seconds)) for n, seconds in side])
        for side in (videos, outputs)
    )
    for (total, seconds), (shown, rate), due, taken in zip(
        videos, plans, before, after, strict=True
    ):
        # Now and then torch's arange ends on a frame that the source lacks, which fails there.
        assert [shown[k] for k in taken] == [number for number in due if number < total]
        if profile == "smolvlm2":
            fps = total / float(seconds), len(shown) / float(len(shown) / rate)
            assert [int(n / fps[0]) for n in due] == [int(k / fps[1]) for k in taken]
            assert int(len(shown) / rate) == int(seconds)


def test_long_videos_get_qwens_frame_numbers_and_its_pixel_budget(call):
    chance, recipe = random.Random(0), load_recipe("qwen3-vl")
    for _ in range(300):
        total, count = chance.randrange(800, 400_000), 2 * chance.randrange(2, 385)
        size = chance.randrange(100, 4000), chance.randrange(100, 2200)
        found = torch_linspace(0, total - 1, count), output_size(*size, recipe, count)
        assert found == call(loaders.numbers_and_size, total, count, *size)


BUDGETS = [
    {"max_pixels": 360 * 420},
    {"max_pixels": 128 * 32**2},
    {"max_pixels": 2048 * 28**2},
    {"min_pixels": 4 * 32**2, "max_pixels": 64 * 32**2},
    {"min_pixels": 1024 * 28**2},
    {"total_pixels": 512 * 32**2},
]
SIZES = [(1920, 1080), (720, 1280), (640, 360), (340, 256), (320, 240), (161, 121), (855, 481)]


@pytest.mark.parametrize("budgets", BUDGETS, ids=str)
@pytest.mark.parametrize("profile", [*loaders.PATCHES, "qwen2.5-vl-hf", "qwen3-vl-hf"])
def test_another_pixel_budget_gives_the_size_that_the_source_gets(call, profile, budgets):
    ours, theirs = dict(budgets), budgets
    if profile in loaders.PATCHES and "total_pixels" in ours:
        ours["total_pixels"] *= 2
    elif profile not in loaders.PATCHES:
        most = "total_pixels" if profile == "qwen3-vl-hf" else "max_pixels"
        least = ours.get("min_pixels", 4096)
        ours = {"min_pixels": least, most: max(*ours.values(), least)}
        theirs = {"size": {"shortest_edge": least, "longest_edge": ours[most]}}
    recipe = load_recipe(profile, **ours)
    videos = [(*size, frames) for size in SIZES for frames in (4, 6)]
    stored = [(*output_size(*size, recipe, frames), frames) for *size, frames in videos]
    found, due = (call(loaders.sizes_given, profile, theirs, side) for side in (stored, videos))
    assert found == due


def test_each_segment_has_its_own_frames_and_budget(sources, out, tmp_path):
    (listed := tmp_path / "list.csv").write_text('path,spans\nntsc.mp4,"[[0, 1], [1, 5]]"\n')
    vidprep.compress(
        sources,
        out,
        profile="qwen3-vl",
        list=listed,
        segments_column="spans",
        min_pixels=4096,
        total_pixels=100_000,
    )
    found = [
        (r["source_frames"][0], r["source_frames"][-1], r["after"]["width"]) for r in records(out)
    ]
    assert found == [(0, 29, 192), (30, 149, 128)]
    assert vidprep.verify(out).ok
