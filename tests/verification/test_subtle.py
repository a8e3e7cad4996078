"""verify finds faults that hardly show, passes honest outputs, and never passes unseen."""

import hashlib
import json

import pytest
from helpers import records, run
from videos import H264, ffmpeg, make

import vidprep

# So little moves that a neighbouring frame differs by less than the encoder's own error.
NEARLY_STILL = (
    "-f lavfi -i 'color=gray:336x224:30:d=4,noise=alls=60,gblur=1[back];"
    "color=0x909090:12x12:30[dot];"
    f"[back][dot]overlay=x=2*n:y=99:shortest=1' {H264} -qp 1"
)


def forge(src, out, filters):
    """Replace the only output by its source through these filters, and mend the record's hash."""
    (record,) = records(out)
    path = out / record["output"]
    options = f"-vf '{filters},setpts=N/3/TB' -r 3 {H264} -crf 23 -g 1 -tune psnr"
    ffmpeg("-i", src / record["source"], options, path)
    data = path.read_bytes()
    record["after"] |= {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    rewrite(out, record)


def rewrite(out, record):
    for journal in out.glob(".vidprep*"):
        journal.unlink()
    (out / "manifest.jsonl").write_text(json.dumps(record) + "\n")


@pytest.mark.parametrize("late", [0, 2])
def test_a_shift_of_two_frames_in_a_nearly_still_video(src, out, late):
    ffmpeg(NEARLY_STILL, src / "a.mp4")
    vidprep.compress(src, out)
    forge(src, out, f"select=eq(mod(n\\,10)\\,{late})")
    result = vidprep.verify(out)
    assert (result.ok, result.offset_ms) == ((False, 66.7) if late else (True, 0))


def test_a_frame_map_that_is_off_by_one_everywhere(src, out):
    ffmpeg(NEARLY_STILL, src / "a.mp4")
    vidprep.compress(src, out)
    (record,) = records(out)
    rewrite(out, record | {"source_frames": [n + 1 for n in record["source_frames"]]})
    assert "maps frame 0 to source frame 1" in vidprep.verify(out).videos[0].problems[0]


def test_halved_saturation_in_a_pale_video(src, out):
    make(src / "a.mp4", f"-vf hue=s=0.2 {H264}")
    vidprep.compress(src, out)
    forge(src, out, "select=not(mod(n\\,10)),hue=s=0.5")
    assert "wrong saturation" in vidprep.verify(out).videos[0].problems[0]


@pytest.mark.parametrize("vf", ["hflip", "crop=100:80:10:20,negate", "tmix=2"])
def test_outputs_are_compared_through_their_filters(src, out, vf):
    make(src / "a.mp4", frames=60)
    vidprep.compress(src, out, vf=vf, engine="ffmpeg")
    result = vidprep.verify(out)
    assert result.ok and result.psnr > 35
    forge(src, out, f"select=eq(mod(n\\,10)\\,1),{vf}")
    assert "time shift" in vidprep.verify(out).videos[0].problems[0]


def test_a_run_that_compares_nothing_does_not_pass(src, out):
    make(src / "a.mp4")
    vidprep.compress(src, out)
    (src / "a.mp4").unlink()
    assert "PASSED" not in run("verify", out, status=2).stdout


def test_parts_that_overlap_by_two_frames_pass(src, out, tmp_path):
    one = make(tmp_path / "1.ts", f"{H264} -bf 0 -output_ts_offset 1")
    two = make(tmp_path / "2.ts", f"{H264} -bf 0 -output_ts_offset {1 + 28 / 30}", first=30)
    (src / "a.ts").write_bytes(one.read_bytes() + two.read_bytes())
    vidprep.compress(src, out)
    assert vidprep.verify(out).videos[0].problems == []


@pytest.mark.parametrize(
    ("size", "grain", "crf"), [("768:512", 60, 23), ("336:224", 10, 29)], ids=["clipped", "lost"]
)
def test_dark_grainy_video_passes(src, out, size, grain, crf):
    darken = "lutyuv=y=16+val/8:u=128+(val-128)/8:v=128+(val-128)/8"
    make(src / "a.mp4", f"-vf scale={size},{darken},noise=alls={grain}:allf=t {H264}", frames=12)
    vidprep.compress(src, out, crf=crf)
    (video,) = vidprep.verify(out).videos
    assert (video.problems, video.notes) == ([], [])


def test_a_video_of_two_by_two_pixels_passes(src, out):
    ffmpeg("-f lavfi -i mandelbrot=s=64x64,scale=2:2 -t 1 -pix_fmt yuv420p", src / "a.mp4")
    vidprep.compress(src, out, profile="compact")
    assert vidprep.verify(out).videos[0].problems == []


@pytest.mark.needs("cv2")
@pytest.mark.parametrize("fps", ["source", "even"])
def test_reader_checks_the_seeks_of_that_reader(src, out, fps):
    pause = "-vf 'settb=1/1000,setpts=N*20+gte(N\\,30)*3000' -fps_mode passthrough"
    make(src / "a.mp4", f"{pause} -enc_time_base 1/1000 {H264}", frames=120, fps=50)
    vidprep.compress(src, out, profile="action", fps=fps)
    assert vidprep.verify(out, reader="pyav").ok
    said = run("verify", out, "--reader", "opencv", status=int(fps == "source")).stdout
    assert ("opencv seeks wrongly" in said) is (fps == "source")


def compress_segments(src, out, spans, **settings):
    rows = [f"a.mp4,{start},{end}\n" for start, end in spans]
    (listed := src.parent / "list.csv").write_text("".join(["path,start,end\n", *rows]))
    vidprep.compress(src, out, list=listed, start_column="start", end_column="end", **settings)


def test_segments_whose_moments_fall_just_on_a_frame_pass(src, out):
    make(src / "a.mp4", frames=90, fps="30000/1001")
    starts = [first * 1001 // 30 / 1000 for first in range(17, 24)]
    compress_segments(src, out, [(start, start + 1) for start in starts], fps=2)
    assert vidprep.verify(out).failed == 0


def test_a_segment_across_frames_that_share_a_time_passes(src, out):
    crowded = "-vf 'settb=1/90000,setpts=min(N\\,30)*3000+max(N-38\\,0)*3000+N'"
    options = f"{crowded} -fps_mode passthrough -enc_time_base 1/90000 {H264} -bf 0"
    make(src / "a.mp4", options, frames=60)
    compress_segments(src, out, [(0.8, 1.3)], fps="source")
    assert vidprep.verify(out).videos[0].problems == []


@pytest.mark.parametrize("vf", ["tmix=3", "fade=in:0:2"])
def test_a_filter_that_remembers_frames_passes_in_chunks_and_segments(src, tmp_path, vf):
    make(src / "a.mp4", frames=90)
    vidprep.compress(src, tmp_path / "chunks", chunk=1, vf=vf, engine="ffmpeg")
    compress_segments(src, tmp_path / "segments", [(0, 1), (1.5, 3)], vf=vf, engine="ffmpeg")
    assert [vidprep.verify(tmp_path / name).failed for name in ("chunks", "segments")] == [0, 0]
