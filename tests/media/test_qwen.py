"""The real qwen-vl-utils takes from an output what it takes from the source."""

import random

import pytest
import qwen
from helpers import records
from videos import H264, make, number_of

import vidprep
from vidprep.media.first_to_last import spread
from vidprep.media.sizes import output_size
from vidprep.profiles import load_recipe
from vidprep.workers.child import Child

pytestmark = [pytest.mark.slow, pytest.mark.needs("qwen_vl_utils", "torchcodec")]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("qwen")
    make(root / "ntsc.mp4", frames=161, fps="30000/1001")
    make(root / "whole.mkv", frames=75, fps=25, size=(128, 192))
    make(root / "short.mp4", f"-vf scale=1280:720 {H264}", frames=9)
    make(root / "near.mp4", f"-vf scale=640:360 {H264}", frames=5, fps=1)
    return root


@pytest.fixture(scope="module")
def child():
    with Child() as child:
        yield child


@pytest.mark.parametrize("profile", qwen.PATCHES)
def test_it_takes_the_same_frames_at_the_same_size(sources, out, child, profile):
    vidprep.compress(sources, out, profile=profile)
    for record in records(out):
        before, after = (
            child.call(qwen.read, path, profile, timeout=120)
            for path in (sources / record["source"], out / record["output"])
        )
        assert after["frames"].shape == before["frames"].shape
        assert after["frames"].shape[1:3] == (record["after"]["height"], record["after"]["width"])
        assert list(map(number_of, after["frames"])) == before["indices"] == record["source_frames"]
        if profile == "qwen3-vl":
            assert after["times"] == pytest.approx(before["times"], abs=1 / record["before"]["fps"])
        else:
            assert after["rate"] == pytest.approx(before["rate"], rel=1e-3)
    assert vidprep.verify(out).ok


def test_long_videos_get_its_frame_numbers_and_its_pixel_budget(child):
    chance, recipe = random.Random(0), load_recipe("qwen3-vl")
    for _ in range(300):
        total, count = chance.randrange(800, 400_000), 2 * chance.randrange(2, 385)
        size = chance.randrange(100, 4000), chance.randrange(100, 2200)
        due = child.call(qwen.numbers_and_size, total, count, *size, timeout=120)
        assert (spread(range(total), count), output_size(*size, recipe, count)) == due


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
