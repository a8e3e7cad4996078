"""What the commands say that they did, and what they suggest."""

import io
import shlex
import struct
from pathlib import Path

import pytest
from helpers import copies, records, run
from videos import ffmpeg, make

import vidprep
from vidprep.cli import terminal
from vidprep.cli.recipe_words import recipe_in_words
from vidprep.profiles import load_recipe, profile_names


def test_compress_says_what_it_did(clip, src, out):
    ffmpeg("-i", clip, "-f lavfi -i sine=d=1 -c:v copy", copies(clip, src, "a.mp4") / "loud.mkv")
    said = run("compress", src, "-o", out, "--size", 64).stdout
    assert "Outputs: short side up to 64, 3 fps, H.264" in said
    assert "1 output lost the sound (see --keep-audio), and 1 name changed" in said
    assert "short side up to 64, 3 fps" in run("status", out).stdout
    kept = run("compress", src, "-o", f"{out}2", "--keep-audio", "--keep-names").stdout
    assert "with sound" in kept and "lost" not in kept and "changed" not in kept


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("action", "short side up to 256, every frame, H.264 at CRF 23, GOP 16"),
        ("fastest", "short side up to 224, 3 fps, Motion JPEG at quality 2"),
        ("generation", "832x480 or 480x832, 16 fps, H.264 at CRF 16, GOP 16, square pixels"),
        ("qwen3-vl", "sized for qwen-vl-utils, 2 fps from the first to the last (4 to 768 frames)"),
        ("vlm", "up to 602,112 pixels, 2 fps (4 to 768 frames)"),
    ],
)
def test_a_recipe_in_words(profile, words):
    assert recipe_in_words(load_recipe(profile).as_dict()).startswith(words)


def test_the_first_screen_of_help_has_examples_and_the_usual_flags():
    lines = run("compress", "--help").stdout.splitlines()
    first = "\n".join(lines[:30])
    assert all(each in first for each in ("Examples:", "--out", "--profile", "--size", "--fps"))
    listed = {line.split()[0] for line in lines[lines.index("Profiles:") :] if line.strip()}
    assert listed >= set(profile_names())


def next_command(done):
    lines = [line for line in (done.stdout + done.stderr).splitlines() if line.startswith("Next: ")]
    return shlex.split(lines[0])[2:] if lines else None


def test_suggestions_run_as_printed_and_end_when_all_is_done(clip, tmp_path):
    copies(clip, tmp_path / "-d", "a.mp4")
    done, ran = run("scan", "--", "-d", cwd=tmp_path), []
    assert "That is for clip4clip@2: short side up to 224" in done.stdout
    for _ in range(2):
        ran.append(next_command(done))
        done = run(*ran[-1], cwd=tmp_path)
    assert [words[0] for words in ran] == ["compress", "verify"]
    assert "a video fails below" in done.stdout and "Lowest quality" not in done.stdout
    for command in ("scan", "compress"):
        assert next_command(run(command, "--", "-d", cwd=tmp_path)) is None


def test_scan_suggests_compress_while_any_work_is_left(clip, src):
    out = Path(vidprep.compress(copies(clip, src, "a.mp4", "b.mp4")).out)
    (out / "a.mp4").unlink()
    assert run(*next_command(run("scan", src))).stdout.startswith("1 compressed")
    other = next_command(run("scan", src, "--size", 64))
    assert run(*other).stdout.startswith("2 compressed") and vidprep.status(out).done == 2


def test_verify_lists_videos_that_are_near_its_floor(corpus):
    floor = vidprep.verify(corpus / "out").worst_psnr - 1
    assert "Lowest quality" in run("verify", corpus / "out", "--min-psnr", floor).stdout


def test_a_video_past_a_limit_names_the_limit(src, out, tmp_path):
    ffmpeg("-f lavfi -i color=s=16x16:r=1/10:d=110000 -c:v mpeg4", src / "long.mp4")
    gif = bytearray(make(tmp_path / "a.gif", "").read_bytes())
    struct.pack_into("<2H", gif, 6, 20_000, 20_000)
    (src / "wide.gif").write_bytes(gif)
    vidprep.compress(src, out, chunk=1, fps=1)
    chunks, size = (record["error"]["message"] for record in records(out))
    assert "the limit is 100,000" in chunks and "timestamps" not in chunks and "16384" in size


def test_a_setting_past_a_limit_names_the_limit(corpus, tmp_path):
    with pytest.raises(vidprep.UsageError, match="1 to 8192 pixels"):
        vidprep.Clips(corpus / "out", size=16000)
    with pytest.raises(vidprep.UsageError, match=r"\d,?000"):
        vidprep.Clips(corpus / "out", sampler="uniform:1000000000")
    for text in ("size = " + "[" * 5000 + "]" * 5000, "size" + ".a" * 3000 + " = 1"):
        (tmp_path / "deep.toml").write_text(text)
        with pytest.raises(vidprep.UsageError, match=r"nested|must be"):
            vidprep.compress(corpus / "src", tmp_path / "out", profile=tmp_path / "deep.toml")


def test_the_bars_rate_counts_the_time_in_which_no_video_ends(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    monkeypatch.setattr("sys.stderr", io.StringIO())
    with terminal._progress_bar() as update:
        for tenth in range(1, 201):
            now[0] = tenth / 10
            update(vidprep.Progress(tenth // 20, 100, 0, 0, searching=False))
        assert "10/100 [00:20<03:00,  2.00s/video" in str(terminal._bar)
