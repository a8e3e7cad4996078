"""Compare vidprep with a plain sequential decode, on videos that were cut or joined by stream copy.

A seed chooses an encoder's structure, a container, an edit and a layout.
"""

import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
from awkward import X265
from videos import H264, difference, due, ffmpeg, make

import vidprep

SIZE = (96, 64)
MS = Fraction(1, 1000)
_X264 = f"{H264} -x264-params scenecut=0:keyint=20"
_X265 = f"-pix_fmt yuv420p {X265}:scenecut=0:keyint=24"
_VPX = "-pix_fmt yuv420p -b:v 400k -g 25 -cpu-used 5"
_HIDDEN = "-auto-alt-ref 1 -lag-in-frames 16"
STRUCTURES = {
    "h264": {
        "no B-frames": f"{_X264}:bframes=0",
        "B-frames": f"{_X264}:bframes=2:b-adapt=0:b-pyramid=none",
        "B-pyramid": f"{_X264}:bframes=7:b-adapt=0:b-pyramid=normal",
        "open GOP": f"{_X264}:bframes=3:b-adapt=0:open-gop=1:keyint=22",
        "intra refresh": f"{_X264}:bframes=0:intra-refresh=1",
        "intra refresh with B-frames": f"{_X264}:bframes=2:b-adapt=0:intra-refresh=1",
    },
    "hevc": {
        "no B-frames": f"{_X265}:bframes=0",
        "closed GOP": f"{_X265}:bframes=4:open-gop=0",
        "open GOP": f"{_X265}:bframes=4:open-gop=1",
        "temporal layers": f"{_X265}:bframes=4:temporal-layers=1",
        "decodable leading pictures": f"{_X265}:min-keyint=24:bframes=3:open-gop=0:radl=2",
        "intra refresh": f"{_X265}:bframes=0:intra-refresh=1",
    },
    "vp8": {
        "plain": f"-c:v libvpx {_VPX} -auto-alt-ref 0",
        "hidden frames": f"-c:v libvpx {_VPX} {_HIDDEN} -pass 2",
    },
    "vp9": {
        "plain": f"-c:v libvpx-vp9 {_VPX} -auto-alt-ref 0",
        "hidden frames": f"-c:v libvpx-vp9 {_VPX} {_HIDDEN} -pass 2",
    },
    "av1": {
        "plain": "-c:v libaom-av1 -pix_fmt yuv420p -usage realtime -cpu-used 8 -crf 10 -g 25",
        "hidden frames": "-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 8 -crf 10 -g 25",
    },
    "mpeg2": {
        "no B-frames": "-c:v mpeg2video -q:v 2 -g 15",
        "open GOP": "-c:v mpeg2video -q:v 2 -g 15 -bf 2",
    },
    "mpeg4": {
        "no B-frames": "-c:v mpeg4 -q:v 2 -g 15",
        "open GOP": "-c:v mpeg4 -q:v 2 -g 15 -bf 2",
    },
}
_SVT = "-c:v libsvtav1 -pix_fmt yuv420p -crf 10 -g 40"
_AOM = "-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 6 -crf 10 -g 40"
STRUCTURES["av1 encoders"] = {
    "SVT-AV1": f"{_SVT} -preset 8",
    "SVT-AV1 with grain": f"{_SVT} -preset 6 -svtav1-params film-grain=4",
    "SVT-AV1 with an open GOP": f"{_SVT} -preset 10 -svtav1-params irefresh-type=1",
    "SVT-AV1 with overlays": f"{_SVT} -preset 6 -svtav1-params enable-overlays=1",
    "libaom with grain": f"{_AOM} -aom-params film-grain-test=2",
    "libaom with tile groups": f"{_AOM} -tiles 2x1 -aom-params num-tile-groups=2:sb-size=64",
    "libaom, resilient": f"{_AOM} -error-resilience default",
    "rav1e": "-c:v librav1e -pix_fmt yuv420p -speed 10 -qp 30 -g 40",
}
AV1_SEEDS = 1_000_000
"""Seeds from here on draw only from the AV1 encoders, whose packets are taken apart."""
CONTAINERS = {
    "av1 encoders": ["mp4", "mkv", "webm", "ivf"],
    "h264": ["mp4", "mkv", "ts", "mov", "flv", "fragmented.mp4"],
    "hevc": ["mp4", "mkv", "ts", "fragmented.mp4"],
    "vp8": ["webm", "mkv", "ivf"],
    "vp9": ["webm", "mp4", "ivf"],
    "av1": ["mp4", "mkv", "webm"],
    "mpeg2": ["ts", "mpg", "mkv", "mp4"],
    "mpeg4": ["mp4", "mkv", "avi"],
}
EDITS = ["none", "cut", "cut", "cut both ends", "cut mid-GOP", "join", "join", "join cut parts"]
EDITS += ["join cut files", "join mid-GOP"]
LAYOUTS = {
    "every frame": {"fps": "source"},
    "whole": {"fps": 3},
    "chunks": {"fps": 5, "chunk": 1},
    "segments": {"fps": 10, "start_column": "start", "end_column": "end"},
}


@dataclass
class Case:
    seed: int
    path: object
    layout: str
    description: str
    frames: list
    times: list
    """Each frame's time in seconds, or None where it has none."""
    spans: list
    sound: int | None
    """Number of frames before the first junk, whose decode is undefined; None without junk."""


def _encoded(folder, codec, structure, rate, frames, first):
    """Return an unedited video, which many cases share."""
    name = "-".join(map(str, (codec, structure, rate, frames, first))).replace("/", "_")
    path = folder / f"{name}.{'webm' if codec == 'vp8' else 'mp4'}"
    if not path.exists():
        options = f"{STRUCTURES[codec][structure]} -passlogfile '{folder}/{name}'"
        video = {"frames": frames, "fps": rate, "size": SIZE, "first": first}
        if "-pass 2" in options:
            make(path, options.replace("-pass 2", "-pass 1"), **video)
        make(path, options, **video)
    return path


def _edit(chance, folder, path, codec, edit):
    structures = [chance.choice(list(STRUCTURES[codec])) for _ in range(2)]
    rate = chance.choice([30, 25, "30000/1001"])
    # A long one makes the engines seek.
    count = 660 if rate == 30 and chance.random() < 0.25 else 90
    one = _encoded(folder, codec, structures[0], rate, count, 0)
    start = round(chance.uniform(0.2, 1.9), 2)
    muxer = "-movflags frag_keyframe+empty_moov" if "fragmented" in path.name else ""
    if edit == "none":
        ffmpeg("-i", one, "-c copy", muxer, path)
    elif edit == "cut":
        ffmpeg(f"-ss {start} -i", one, "-c copy", muxer, path)
    elif edit == "cut both ends":
        ffmpeg(f"-ss {start} -i", one, f"-t {chance.uniform(0.5, 1):.2f} -c copy", muxer, path)
    elif edit == "cut mid-GOP":
        ffmpeg("-i", one, f"-ss {start / 2} -c copy -copyinkf", muxer, path)
    else:
        parts = [one, _encoded(folder, codec, structures[1], rate, 60, 1000)]
        if edit in ("join cut files", "join mid-GOP"):
            whole, parts[1] = parts[1], folder / f"part.{'webm' if codec == 'vp8' else 'mkv'}"
            cut = f"-ss {start / 2 + 0.4}"
            before, after = (cut, "") if edit == "join cut files" else ("", f"{cut} -copyinkf")
            ffmpeg(before, "-i", whole, after, "-c copy", parts[1])
        if path.suffix == ".ts" and chance.random() < 0.5:
            cut = f"-ss {start / 2}" if edit == "join cut parts" else ""
            pieces = (ffmpeg(cut, "-i", part, "-c copy -f mpegts -") for part in parts)
            path.write_bytes(b"".join(pieces))
            edit += " by cat"
        else:
            cut = f"inpoint {start / 2}\n" if edit == "join cut parts" else ""
            script = folder / "join.txt"
            script.write_text("".join(f"file '{part}'\n{cut}" for part in parts))
            ffmpeg("-f concat -safe 0 -i", script, "-c copy", muxer, path)
        return f"{codec}, {' + '.join(structures)}, {rate} fps, {edit} at {start / 2}"
    return f"{codec}, {structures[0]}, {rate} fps, {edit} at {start}"


def plain_decode(path):
    """Return the frames that the decoder gives, their times, and their count at each error."""
    frames, times, errors = [], [], []
    with av.open(str(path)) as container:
        container.flags &= ~av.container.Flags.gen_pts.value
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        for packet in container.demux(stream):
            try:
                for frame in packet.decode():
                    frames.append(frame.to_ndarray(format="rgb24"))
                    times.append(None if frame.pts is None else frame.pts * frame.time_base)
            except av.FFmpegError:
                if frames:
                    errors.append(len(frames))
    return frames, times, errors


def make_case(seed, folder):
    """Make the video of a seed. Return None if ffmpeg cannot make that combination play."""
    chance = random.Random(seed)
    codec = chance.choice(["h264", "hevc"] * 3 + list(STRUCTURES)[:-1])
    codec = "av1 encoders" if seed >= AV1_SEEDS else codec
    layout, edit = chance.choice(list(LAYOUTS)), chance.choice(EDITS)
    path = folder / layout / f"{seed}.{chance.choice(CONTAINERS[codec])}"
    path.parent.mkdir(parents=True, exist_ok=True)
    if (codec, edit) == ("vp8", "join mid-GOP"):
        return None  # It gives junk with no error, and other junk after each seek.
    frames = []
    with suppress(AssertionError, av.FFmpegError):
        description = _edit(chance, folder, path, codec, edit)
        frames, times, errors = plain_decode(path)
    if len(frames) < 10:
        path.unlink(missing_ok=True)
        return None
    known = [time for time in times if time is not None] or [0, 1]
    length = min(len(frames) / 30, float(max(known) - min(known)))
    starts = {round(chance.uniform(0, max(0, length - 0.3)), 2) for _ in range(2)}
    spans = [(round(start, 3), round(start + 0.25, 3)) for start in sorted(starts)]
    # A part that is read with another part's parameter sets gives junk frames between errors,
    # which may also harm the few that the decoder still holds back.
    sound = max(1, errors[0] - 4) if len(set(errors)) > 1 else None
    description = f"{path.name}: {description}, {layout}"
    return Case(seed, path, layout, description, frames, times, spans, sound)


def _due_frames(case, record):
    """Return the frames that the time rule gives, or None where the times do not simply rise."""
    times = case.times
    if case.layout == "every frame":
        return list(range(len(times)))
    if None in times or not all(0 < after - before < 10 for before, after in pairwise(times)):
        return None
    times = [time - times[0] for time in times]
    start, end = (Fraction(str(time)) for time in record.span or (0, record.before.duration))
    if case.layout == "segments":  # A time within a millisecond of a frame's start means that.
        start, end = (next((t for t in times if abs(t - at) <= MS), at) for at in (start, end))
    end = min(end, Fraction(str(record.before.duration)))
    return due(times, end, LAYOUTS[case.layout]["fps"], start)


def _output_faults(case, records, out):
    for record in records:
        if record.error:
            yield f"it failed: {record.error.message}"
            return
        if case.sound and "decode-errors" not in record.warnings:
            yield "it does not warn of the junk"
        if not case.sound and record.before.frames != len(case.frames):
            yield f"it counts {record.before.frames} frames of {len(case.frames)} {record.warnings}"
            return
        shown = record.source_frames or list(range(record.before.frames))
        if not case.sound and _due_frames(case, record) not in (None, shown):
            yield f"it maps {record.span} to {shown}, not {_due_frames(case, record)}"
        outputs, *_ = plain_decode(out / record.output)
        pairs = [p for p in zip(outputs, shown, strict=True) if not case.sound or p[1] < case.sound]
        if wrong := [n for frame, n in pairs if difference(frame, case.frames[n]) > 2.5]:
            yield f"it shows something else for the frames {wrong}"


def _reading_faults(case):
    chance, count = random.Random(case.seed), case.sound or len(case.frames)
    last = count - 1 if case.sound else -1
    for indices in ([0], [last], [count // 2], chance.choices(range(count), k=5)):
        try:
            frames = vidprep.read_frames(case.path, indices)
        except (IndexError, vidprep.VideoError) as error:
            yield f"read_frames fails for {indices}: {error}"
        else:
            if not np.array_equal(frames, [case.frames[index] for index in indices]):
                yield f"read_frames gives something else for {indices}"
    with suppress(IndexError, vidprep.VideoError):
        vidprep.read_frames(case.path, [count])
        if not case.sound:
            yield f"read_frames finds a frame {count}"


def find_faults(seeds, folder, engines=("libav", "ffmpeg")):
    """Return how many cases could be made of these seeds, and a line for each fault in them."""
    cases = [case for seed in seeds if (case := make_case(seed, folder))]
    faults = [f"{case.description}: {fault}" for case in cases for fault in _reading_faults(case)]
    for layout, settings in LAYOUTS.items():
        own = [case for case in cases if case.layout == layout]
        rows = [f"{case.path.name},{start},{end}\n" for case in own for start, end in case.spans]
        (listed := folder / "list.csv").write_text("".join(["path,start,end\n", *rows]))
        for engine in engines if own else ():
            out, by_source = folder / f"out-{own[0].seed}-{engine}", defaultdict(list)
            vidprep.compress(folder / layout, out, list=listed, engine=engine, crf=1, **settings)
            for record in vidprep.Manifest(out):
                by_source[record.source].append(record)
            if engine == "libav":
                names = {case.path.name: case.description for case in own}
                for video in vidprep.verify(out, frames=3).videos:
                    if video.source in names:
                        faults += [f"{names[video.source]}: verify: {p}" for p in video.problems]
            for case in own:
                assert by_source[case.path.name]
                found = _output_faults(case, by_source[case.path.name], out)
                faults += [f"{case.description}, {engine}: {fault}" for fault in found]
    return len(cases), faults
