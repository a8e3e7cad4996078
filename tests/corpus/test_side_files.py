"""Every command gives a side file to the same video."""

import pytest
from helpers import contents, copies, packed

import vidprep

OF_A, OF_V2 = ["a.en.auto.txt", "a.txt"], ["a.v2.en.txt", "a.v2.txt"]


@pytest.fixture
def captioned(clip, src):
    for name in (*OF_A, *OF_V2, "b.txt"):
        (src / name).write_text(name)
    return copies(clip, src, "a.mp4", "a.v2.mp4", "b.mp4")


def side_files(out):
    return sorted(name for name in contents(out) if not name.endswith(".mp4"))


@pytest.mark.parametrize(("video", "own"), [("a.mp4", OF_A), ("a.v2.mp4", OF_V2)])
@pytest.mark.parametrize("shards", [1, 3])
def test_a_list_takes_only_its_videos_side_files(captioned, out, video, own, shards):
    for number in range(shards):
        vidprep.compress(captioned, out, list=[video], copy_other=True, shard=(number, shards))
    assert side_files(out) == own


@pytest.mark.parametrize(("video", "own"), [("a.mp4", OF_A), ("a.v2.mp4", OF_V2)])
def test_prune_removes_only_its_videos_side_files(captioned, out, video, own):
    vidprep.compress(captioned, out, copy_other=True)
    (captioned / video).unlink()
    assert vidprep.prune(out).side_files == own


def test_a_pack_and_clips_keep_them_with_their_videos(captioned, out, tmp_path):
    vidprep.compress(captioned, out, copy_other=True)
    vidprep.pack(out, tmp_path / "pack")
    members = packed(tmp_path / "pack")
    assert (members["a.en.auto.txt"], members["a%2Ev2.en.txt"]) == (
        b"a.en.auto.txt",
        b"a.v2.en.txt",
    )

    clips = tmp_path / "clips"
    vidprep.compress(captioned, clips, clip_frames=3, copy_other=True)
    assert (clips / "a_0-1000.en.auto.txt").read_text() == "a.en.auto.txt"
    assert (clips / "a.v2_0-1000.txt").read_text() == "a.v2.txt"
    (captioned / "a.mp4").unlink()
    assert vidprep.prune(clips).side_files == ["a_0-1000.en.auto.txt", "a_0-1000.txt"]


def test_the_caption_of_a_video_that_is_gone_does_not_pass_to_another(clip, src, out):
    (copies(clip, src, "a.mp4", "a.1.mp4") / "a.1.txt").write_text("of a.1")
    vidprep.compress(src, out, clip_frames=3, copy_other=True)
    before = contents(out)
    (src / "a.1.mp4").unlink()
    vidprep.compress(src, out, copy_other=True)
    assert contents(out) == before
