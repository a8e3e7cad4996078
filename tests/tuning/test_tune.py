"""tune writes a profile that keeps its limits."""

import pytest
from helpers import copies, run, run_json
from videos import H264, make

import vidprep
from vidprep.inventory.excerpt import libav_request
from vidprep.profiles import load_recipe


def test_tune_writes_a_profile_that_keeps_its_promises(corpus, out, tmp_path):
    profile = tmp_path / "tuned.toml"
    limits = ("--min-psnr", 40, "--max-size", "30%", "--size", 128, "--fps", 5)
    result = run_json("tune", corpus / "src", *limits, "--reader", "vidprep", "-o", profile)
    recipe = load_recipe(profile)
    assert (recipe.size, recipe.fps, recipe.gop) == (128, 5, result["pick"]["gop"])
    assert len({candidate["gop"] for candidate in result["candidates"]}) >= 5
    done = vidprep.compress(corpus / "src", out, profile=profile)
    assert done.bytes_after == pytest.approx(result["predicted"]["bytes"], rel=0.02)
    assert done.bytes_after <= 0.3 * done.bytes_before
    assert vidprep.verify(out, min_psnr=40).ok


def test_tune_shows_the_nearest_if_nothing_meets_the_limits(clip, src, tmp_path):
    copies(clip, src, "a.mp4").joinpath("empty.mp4").touch()
    done = run("tune", src, "--max-size", "1kB", "-o", tmp_path / "p.toml", status=1)
    assert "Nothing meets the limits" in done.stdout and "nearest" in done.stdout
    assert "empty.mp4 is left out" in done.stderr and not (tmp_path / "p.toml").exists()


def test_tune_scales_an_excerpt_up_to_the_whole_video(corpus, tmp_path, monkeypatch):

    from vidprep.tuning import decoded_sample

    monkeypatch.setattr(decoded_sample, "_MAX_BYTES", 1)
    recipe = load_recipe(fps=10)
    excerpt = decoded_sample.decode_sample(
        libav_request(str(corpus / "src/a.mp4"), recipe, [None]), str(tmp_path / "raw")
    )
    assert list(excerpt.plan.frames) == list(range(36, 84, 3))
    encoding = decoded_sample.encode(excerpt, recipe, str(tmp_path / "part.mp4"))
    whole = vidprep.compress(corpus / "src/a.mp4", tmp_path / "out", fps=10)
    assert encoding.bytes == pytest.approx(whole.bytes_after, rel=0.2) and min(encoding.psnrs) > 35


def test_tune_takes_a_list_and_leaves_what_flags_set(corpus, out, tmp_path):
    (listed := tmp_path / "list.csv").write_text("path,start,end\na.mp4,0,2\nb.mkv,1,3\n")
    flags = "--list", listed, "--start-column", "start", "--end-column", "end"
    fixed = "--gop", 2, "--max-pixels", 20_000, "--multiple", 8
    result = run_json("tune", corpus / "src", *flags, *fixed, "-o", profile := tmp_path / "p.toml")
    assert result["videos"] == 2
    assert {(each["codec"], each["gop"]) for each in result["candidates"]} == {("h264", 2)}
    done = run_json("compress", corpus / "src", "-o", out, "--profile", profile, *flags)
    assert done["bytes_after"] == pytest.approx(result["predicted"]["bytes"], rel=0.02)


@pytest.mark.parametrize("profile", ["clip4clip", "fastest"])
def test_tune_tries_both_codecs(clip, profile):
    result = run_json("tune", clip, "--profile", profile, "--min-psnr", 36, "--reader", "vidprep")
    passing = {each["codec"] for each in result["candidates"] if not each["misses"]}
    assert passing == {"h264", "mjpeg"}


def test_tune_predicts_motion_jpeg_from_bt709(src, out, tmp_path):
    make(src / "a.mp4", f"-vf scale=out_color_matrix=bt709 {H264} -colorspace bt709")
    flags = "--codec", "mjpeg", "--min-psnr", 38, "-o", tmp_path / "p.toml"
    result = run_json("tune", src, *flags)
    done = vidprep.compress(src, out, profile=tmp_path / "p.toml")
    assert done.bytes_after == pytest.approx(result["predicted"]["bytes"], rel=0.05)
    assert vidprep.verify(out).psnr == pytest.approx(result["pick"]["psnr"], abs=1)


@pytest.mark.slow
@pytest.mark.needs("torch", "transformers")
def test_a_floor_on_the_cosine_holds_in_verify(clip, out, tmp_path):
    floor = "--embed", "facebook/dinov2-small", "--min-cosine", 0.97
    flags = "--gop", 1, "--preset", "veryfast", "--crf"
    run("compress", clip, "-o", poor := tmp_path / "poor", *flags, 36)
    assert "below 0.97" in run("verify", poor, "--min-psnr", 20, *floor, status=1).stdout
    result = run_json("tune", clip, *flags[:4], *floor, "-o", tmp_path / "p.toml")
    assert result["pick"]["cosine"] >= 0.97 and result["pick"]["crf"] < 36
    run("compress", clip, "-o", out, "--profile", tmp_path / "p.toml")
    run("verify", out, *floor)


def test_a_floor_on_the_cosine_needs_a_model(corpus):
    for words in ("tune", corpus / "src"), ("verify", corpus / "out"):
        assert "add --embed" in run(*words, "--min-cosine", 0.9, status=2).stderr
