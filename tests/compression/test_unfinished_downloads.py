"""A download that starts again costs no output, whatever holds the video."""

import io
import os
import subprocess
import tarfile

import pytest
from helpers import (
    COMMAND,
    archive,
    contents,
    copies,
    counts,
    kinds,
    optional_package,
    records,
    run,
    run_json,
    slow_cases,
)
from videos import H264, ffmpeg, make, numbers, packet_places

import vidprep

_GOP = f"{H264} -g 10"
CONTAINERS = {
    "a.mp4": _GOP,
    "faststart.mp4": f"{_GOP} -movflags +faststart",
    "fragmented.mp4": f"{_GOP} -movflags frag_keyframe+empty_moov",
    "mpeg4.mp4": "-c:v mpeg4 -q:v 2 -movflags +faststart",
    "raw.mov": "-c:v rawvideo -pix_fmt uyvy422 -movflags +faststart",
    "b.mkv": _GOP,
    "c.webm": "-c:v libvpx -b:v 1M -cpu-used 8",
    "d.avi": "-q:v 2",
    "e.flv": _GOP,
    "f.ts": _GOP,
    "g.mpg": "-q:v 2",
    "h.wmv": "-q:v 2",
    "i.ogv": "-q:v 8",
    "j.gif": "",
    "k.ivf": "-c:v libvpx -b:v 1M -cpu-used 8",
    "l.h264": _GOP,
    "m.mxf": "-q:v 2",
    "n.y4m": "-pix_fmt yuv420p",
    "o.nut": _GOP,
}
LAYOUTS = {"whole": {}, "chunks": {"chunk": 1}, "clips": {"clip_frames": 2}}


def cut(data, share=0.3):
    return data[: int(len(data) * share)]


def preallocated(data, share=0.3):
    return cut(data, share).ljust(len(data), b"\0")


def with_a_hole(data):
    """Zero the middle third, as in an unfinished torrent."""
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    return {
        name: make(folder / name, options, frames=100, fps=25).read_bytes()
        for name, options in CONTAINERS.items()
    }


def write(src, files):
    for name, data in files.items():
        (src / name).write_bytes(data)


@pytest.mark.parametrize("layout", ["whole", *slow_cases("chunks", "clips")])
def test_no_container_loses_its_outputs(videos, src, out, layout):
    write(src, videos)
    assert vidprep.compress(src, out, **LAYOUTS[layout]).ok
    before = contents(out), records(out)
    for mishap in (cut, preallocated, with_a_hole):
        # A third of them at a time, or the run would be refused as a whole.
        for names in (list(videos)[start::3] for start in range(3)):
            write(src, {name: mishap(videos[name]) for name in names})
            result = vidprep.compress(src, out)
            assert (result.compressed, result.kept, result.ok) == (0, len(names), False)
            assert contents(out) == before[0]
            assert sorted(each.source for each in vidprep.status(out).failed_redos) == sorted(names)
            write(src, {name: videos[name] for name in names})
    result = vidprep.compress(src, out)
    assert (counts(result), contents(out)) == ((0, len(before[1]), 0), before[0])
    assert vidprep.status(out).failed_redos == []


def test_a_cut_between_two_fragments_or_frames_is_no_proof(videos, src, out):
    write(src, {name: videos[name] for name in ("fragmented.mp4", "d.avi", "l.h264")})
    vidprep.compress(src, out)
    before = contents(out)
    os.truncate(src / "fragmented.mp4", videos["fragmented.mp4"].rindex(b"moof") - 4)
    os.truncate(src / "d.avi", packet_places(src / "d.avi")[50][0] - 8)
    os.truncate(src / "l.h264", packet_places(src / "l.h264")[50][0])
    assert vidprep.compress(src, out).kept == 3 and contents(out) == before
    assert counts(vidprep.compress(src, out, overwrite=True)) == (3, 0, 0)
    assert numbers(out / "l.mp4") == [0, 8, 16, 25, 33, 41]


@pytest.mark.parametrize("trim", ["-t 1 -c copy", "-ss 1.1 -c copy", f"-t 1 {H264}"])
def test_a_video_that_was_trimmed_on_purpose_is_redone(videos, src, out, tmp_path, trim):
    names = ["a.mp4", "faststart.mp4", "fragmented.mp4", "b.mkv", "d.avi"]
    write(src, {name: videos[name] for name in names})
    vidprep.compress(src, out)
    for name in names:
        muxer = CONTAINERS[name].removeprefix(_GOP) if name.endswith(".mp4") else ""
        ffmpeg("-i", (src / name).rename(tmp_path / name), trim, muxer, src / name)
    assert counts(vidprep.compress(src, out)) == (5, 0, 0)
    assert all(record["before"]["frames"] < 80 for record in records(out))


def test_a_download_that_gets_further_replaces_what_it_gave_before(videos, src, out):
    lengths = []
    for share in (0.3, 0.6, 1):
        write(src, {"f.ts": cut(videos["f.ts"], share)})
        assert vidprep.compress(src, out).compressed == 1
        lengths.append(len(numbers(out / "f.mp4")))
    assert lengths[0] < lengths[1] < lengths[2] == 12


@pytest.mark.parametrize("name", ["faststart.mp4", "mpeg4.mp4", "b.mkv", "f.ts"])
def test_a_longer_download_with_a_hole_does_not_replace_a_sound_start(videos, src, out, name):
    write(src, {name: cut(videos[name], 0.6)})
    assert vidprep.compress(src, out).compressed == 1
    before = contents(out)
    write(src, {name: with_a_hole(videos[name])})
    assert vidprep.compress(src, out).kept == 1 and contents(out) == before


def test_a_hole_within_a_frame_is_noticed(src, out):
    data = bytearray(make(src / "a.avi", "-c:v mjpeg -q:v 1", size=(384, 256)).read_bytes())
    vidprep.compress(src, out)
    start, size = packet_places(src / "a.avi")[10]
    data[start + size // 2 : start + size // 2 + 1024] = bytes(1024)
    (src / "a.avi").write_bytes(data)
    assert vidprep.compress(src, out).kept == 1


def test_zeros_that_are_only_stuffing_are_no_damage(src, out, tmp_path):
    whole = make(
        tmp_path / "a.mkv", "-c:v mpeg2video -b:v 2M -minrate 2M -maxrate 2M -bufsize 200k"
    )
    for edit in ("-metadata title=one", "-metadata title=two", "-t 0.5"):
        ffmpeg("-i", whole, edit, "-c copy -fflags +bitexact", src / "a.mkv")
        assert counts(vidprep.compress(src, out)) == (1, 0, 0)


@pytest.mark.parametrize("place", ["offset", "offset_data"])
def test_a_kept_tar_keeps_a_last_caption_that_is_lost_in_the_padding(clip, src, out, place):
    data = archive(src / "x.tar", {"0.mp4": clip.read_bytes(), "0.txt": b"words"}).read_bytes()
    vidprep.compress(src, out, keep_archives=True)
    before = contents(out)
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        end = getattr(tar.getmember("0.txt"), place)
    (src / "x.tar").write_bytes(data[:end].ljust(len(data), b"\0"))
    vidprep.compress(src, out)
    assert contents(out) == before


@pytest.mark.parametrize("kind", ["x.tar", "x.tar.gz", "x.zip", "kept.tar", "lmdb"])
def test_a_member_that_was_packed_unfinished_keeps_its_output(videos, src, out, kind):
    def pack(data):
        if kind != "lmdb":
            archive(src / kind, {"d.avi": data})
            return
        lmdb = optional_package("lmdb")
        with lmdb.open(str(src)) as database, database.begin(write=True) as writing:
            writing.put(b"d", data)

    pack(videos["d.avi"])
    vidprep.compress(src, out, keep_archives=kind == "kept.tar")
    before = contents(out), records(out)
    for mishap in (cut, preallocated):
        pack(mishap(videos["d.avi"]))
        assert vidprep.compress(src, out).kept == 1 and (contents(out), records(out)) == before


@pytest.mark.parametrize("name", ["x.tar", "x.tar.gz", "x.zip"])
@pytest.mark.parametrize("keep", [False, True])
def test_an_archive_with_a_zeroed_tail_is_damaged(clip, src, out, name, keep):
    members = {f"{n}.{end}": clip.read_bytes() for n in range(8) for end in ("mp4", "bin")}
    data = archive(src / name, members).read_bytes()
    vidprep.compress(src, out, keep_archives=keep, copy_other=True)
    before = contents(out)
    versions = [preallocated(data, share) for share in (0, 0.3, 0.36, 0.8)]
    if name != "x.zip":  # A zip's own index still lists every member.
        versions.append(with_a_hole(data))
    for damaged in versions:
        (src / name).write_bytes(damaged)
        result = vidprep.compress(src, out, copy_other=True)
        assert "damaged-archive" in result.failures and result.vanished == 0
        assert vidprep.prune(out, max_delete=100).sources == [] and contents(out) == before
    (src / name).write_bytes(data)
    assert vidprep.compress(src, out, copy_other=True).ok and contents(out) == before
    assert vidprep.status(out, failed=True).failed_videos == []


def test_zeros_that_begin_exactly_at_a_header_are_damage_too(clip, src, out):
    data = archive(src / "x.tar", {f"{n}.mp4": clip.read_bytes() for n in range(8)}).read_bytes()
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        (src / "x.tar").write_bytes(data[: tar.getmembers()[3].offset].ljust(len(data), b"\0"))
    result = vidprep.compress(src, out)
    assert counts(result) == (3, 0, 1) and "zeros" in result.failure_examples["damaged-archive"]


@pytest.mark.parametrize("blocks", [1, 7, 20, 120, 126, 128, 200, 333, 8192])
@pytest.mark.parametrize("program", ["tar", "tar --format=pax", "bsdtar"])
def test_a_tars_own_padding_is_no_damage(clip, src, out, tmp_path, blocks, program):
    folder = copies(clip, tmp_path / "videos", "a.mp4")
    command = [*program.split(), f"-b{blocks}", "-cf", "-", "."]
    (src / "x.tar").write_bytes(subprocess.check_output(command, cwd=folder))
    assert counts(vidprep.compress(src, out, keep_archives=True)) == (1, 0, 0)


def test_a_member_that_long_padding_may_hide_is_pruned_only_when_asked(clip, src, out, tmp_path):
    folder = copies(clip, tmp_path / "videos", "a.mp4", "b.mp4", "c.mp4")
    for names in ("a.mp4 b.mp4 c.mp4", "a.mp4 b.mp4"):
        subprocess.run(
            ["tar", "-b333", "-cf", src / "x.tar", *names.split()], cwd=folder, check=True
        )
        assert vidprep.compress(src, out).ok
    assert vidprep.compress(src, out, strict=True).failures == {"damaged-archive": 1}
    assert vidprep.prune(out).held == ["x.tar/c.mp4"]
    assert vidprep.prune(out, max_delete=1).outputs == ["x/c.mp4"]


@pytest.mark.needs("lmdb")
@pytest.mark.parametrize("share", [0.5, *slow_cases(0.1, 0.9)])
def test_an_lmdb_with_a_zeroed_tail_loses_nothing(clip, src, out, share):
    import lmdb

    with lmdb.open(str(src)) as database:
        for key in range(8):
            with database.begin(write=True) as writing:
                writing.put(str(key).encode(), clip.read_bytes())
    vidprep.compress(src, out)
    before = contents(out)
    (src / "data.mdb").write_bytes(preallocated((src / "data.mdb").read_bytes(), share))
    for words in (("compress", src, "-o", out), ("prune", out)):
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True)
        assert done.returncode in (0, 1, 2) and "Traceback" not in done.stderr, done.stderr
        assert contents(out) == before


def test_a_side_file_whose_end_is_zeroed_keeps_its_copy(clip, src, out, caplog):
    (caption := copies(clip, src, "a.mp4") / "a.txt").write_text("a whole caption")
    vidprep.compress(src, out, copy_other=True)
    for data in (preallocated(caption.read_bytes()), b""):
        caption.write_bytes(data)
        assert vidprep.compress(src, out, copy_other=True).copied == 0
    assert (out / "a.txt").read_text() == "a whole caption" and "zeros" in caplog.text
    caption.write_text("a whole")
    assert vidprep.compress(src, out, copy_other=True).copied == 1


def test_status_shows_a_failed_redo_until_it_is_settled(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4", "c.mp4", "d.mp4"), out)
    for name in ("a.mp4", "b.mp4", "c.mp4"):
        (src / name).write_text("<html>")
    assert "--failed" in run("compress", src, "-o", out, status=1).stdout
    for words in ((), ("--failed",)):
        assert "a.mp4: html: not a video but an HTML page" in run("status", out, *words).stdout
    status = run_json("status", out, "--failed")
    assert (status["done"], status["failed"], set(kinds(out).values())) == (4, 0, {None})
    assert [(each["kind"], each["kept"]) for each in status["failed_videos"]] == [
        ("html", True)
    ] * 3

    def failing():
        return [each.source for each in vidprep.status(out).failed_redos]

    make(src / "a.mp4", frames=60)
    vidprep.compress(src, out, list=["a.mp4"])
    assert failing() == ["b.mp4", "c.mp4"]
    (src / "b.mp4").unlink()
    vidprep.prune(out)
    assert failing() == ["c.mp4"]
    (src / "c.mp4").unlink()
    assert vidprep.compress(src, out).ok and failing() == []
