"""tune writes a profile that keeps its limits."""

import pytest
from helpers import copies, run, run_json

import vidprep
from vidprep.recipe import load_recipe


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
    excerpt = decoded_sample.decode_sample(str(corpus / "src/a.mp4"), recipe, str(tmp_path / "raw"))
    assert list(excerpt.plan.frames) == list(range(36, 84, 3))
    encoding = decoded_sample.encode(excerpt, recipe, str(tmp_path / "part.mp4"))
    whole = vidprep.compress(corpus / "src/a.mp4", tmp_path / "out", fps=10)
    assert encoding.bytes == pytest.approx(whole.bytes_after, rel=0.2) and min(encoding.psnrs) > 35
