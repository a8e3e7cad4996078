"""Every kind of video that vidprep promises to get right, with the frames that are due at 3 fps."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from videos import H264, due, due_at_rate, ffmpeg, make, packet_places

USUAL = [0, 10, 20, 30, 40, 50]
X265 = (
    "-c:v libx265 -preset ultrafast -crf 16 -x265-params log-level=none:pools=none:frame-threads=1"
)
VPX = "-deadline realtime -cpu-used 8 -b:v 1M"
AV1 = "-c:v libaom-av1 -usage realtime -cpu-used 8 -crf 10"


@dataclass
class Kind:
    build: Callable
    shown: list[int]
    first: int = 0
    """The number that the first shown frame carries."""
    warnings: tuple[str, ...] = ()
    size: tuple[int, int] = (192, 128)


def encoded(options=H264, *, frames=60, fps=30, source=(192, 128), **expected):
    expected.setdefault("shown", due_at_rate(frames, fps))
    return Kind(lambda path: make(path, options, frames=frames, fps=fps, size=source), **expected)


def _scratch(path, name):
    return path.parent.parent / "scratch" / f"{path.name}-{name}"


def _uneven(gaps):
    """Frame n comes after n * 20 ms, and after a pause from each of these frames on."""
    times = [Fraction(20 * n + sum(ms for at, ms in gaps if n >= at), 1000) for n in range(60)]
    stamps = "N*20" + "".join(f"+gte(N\\,{at})*{ms}" for at, ms in gaps)
    options = (
        f"-vf 'settb=1/1000,setpts={stamps}' -fps_mode passthrough -enc_time_base 1/1000 {H264}"
    )
    return encoded(options, fps=50, shown=due(times, times[-1] + Fraction(20, 1000), 3))


def _edit_list(options=H264, **expected):
    """A video cut by stream copy, whose edit list hides the frames before frame 15."""

    def build(path):
        whole = make(_scratch(path, "whole.mp4"), options, frames=75)
        ffmpeg("-ss 0.5 -i", whole, "-c copy", path)

    return Kind(build, [n + 15 for n in USUAL], first=15, **expected)


def _vp9_size_change(path):
    options = f"-c:v libvpx-vp9 {VPX} -pix_fmt yuv420p"
    one = make(_scratch(path, "1.ivf"), options)
    two = make(_scratch(path, "2.ivf"), options, first=30, size=(288, 192))
    (script := _scratch(path, "parts.txt")).write_text(f"file '{one}'\nfile '{two}'\n")
    ffmpeg("-f concat -safe 0 -i", script, "-c copy", path)


def _missing_stamps(path):
    """A transport stream in which four packets have no timestamps."""
    data = bytearray(make(path, frames=60).read_bytes())
    for position, _ in packet_places(path)[5::15]:
        header = data.index(b"\0\0\1\xe0", position)
        length = data[header + 8]
        data[header + 7] = 0
        data[header + 9 : header + 9 + length] = b"\xff" * length
    path.write_bytes(data)


def _spliced(second_offset, second_size=(192, 128)):
    def build(path):
        one = make(_scratch(path, "1.ts"), f"{H264} -output_ts_offset 100", frames=30)
        options = f"{H264} -output_ts_offset {second_offset}"
        two = make(_scratch(path, "2.ts"), options, frames=30, first=30, size=second_size)
        path.write_bytes(one.read_bytes() + two.read_bytes())

    return build


def _no_leading_keyframe(path):
    whole = make(_scratch(path, "whole.ts"), f"{H264} -g 15 -bf 0 -sc_threshold 0", frames=75)
    data, cut = whole.read_bytes(), packet_places(whole)[5][0]
    path.write_bytes(data[: 3 * 188] + data[cut:])


def _soft_telecine(path):
    """Film frames, flagged to last three fields and two in turn, as on a DVD."""
    stream = make(_scratch(path, "film.m2v"), "-c:v mpeg2video -q:v 2", frames=48, fps="30000/1001")
    data, count = bytearray(stream.read_bytes()), 0
    for match in re.finditer(b"\0\0\1\xb5", bytes(data)):
        at = match.end()
        if data[at] >> 4 == 1:
            data[at + 1] &= ~0x08
        elif data[at] >> 4 == 8:
            data[at + 3] = data[at + 3] & 0x7D | (0x82, 0x00, 0x02, 0x80)[count % 4]
            count += 1
    stream.write_bytes(data)
    ffmpeg("-fflags +genpts -i", stream, "-c copy -f vob", path)


_FIELD = Fraction(1001, 60000)
_TELECINE = due([(n // 2 * 5 + n % 2 * 3) * _FIELD for n in range(48)], 120 * _FIELD, 3)


def _wrong_duration(path):
    data = bytearray(make(path, frames=60).read_bytes())
    at = data.index(b"\x44\x89\x88") + 3
    data[at : at + 8] = bytes.fromhex("40f86a0000000000")
    path.write_bytes(data)


def _cover_art(path):
    video = make(_scratch(path, "video.mp4"), frames=60)
    cover = make(_scratch(path, "cover.png"), "", frames=1, first=999, size=(384, 256))
    ffmpeg("-i", cover, "-i", video, "-map 0 -map 1 -c copy -disposition:v:0 attached_pic", path)


def _two_streams(path):
    other = make(_scratch(path, "other.mp4"), frames=60, first=1000, size=(96, 64))
    video = make(_scratch(path, "video.mp4"), frames=60)
    flags = "-disposition:v:0 0 -disposition:v:1 default"
    ffmpeg("-i", other, "-i", video, f"-map 0 -map 1 -c copy {flags}", path)


def _truncated(path):
    make(path, f"{H264} -bf 0 -movflags +faststart", frames=90)
    path.write_bytes(path.read_bytes()[: packet_places(path)[55][0]])


def _lost_frame(path):
    data = bytearray(make(path, f"{H264} -g 1", frames=60).read_bytes())
    start, size = packet_places(path)[20]
    data[start : start + size] = b"\xff" * size
    path.write_bytes(data)


def tagged(matrix, tags="", pixels="yuv420p", scale=""):
    conversion = f"-vf scale=out_color_matrix={matrix}{scale}"
    return f"{conversion} -c:v libx264 -preset veryfast -crf 12 -pix_fmt {pixels} {tags}"


_BT2020 = "-colorspace bt2020nc -color_primaries bt2020"
HDR = tagged("bt2020", f"{_BT2020} -color_trc smpte2084", "yuv420p10le")
INTERLACED = f"{H264} -flags +ildct+ilme -x264-params tff=1"


def _to_bt2020(transfer):
    return f"-vf scale=out_color_matrix=bt2020 -pix_fmt yuv420p10le {_BT2020} -color_trc {transfer}"


_IN_MILLISECONDS = [Fraction(round(n * 1001 / 30), 1000) for n in range(150)]

KINDS = {
    # Rates and reordering
    **{f"{rate}fps.mp4": encoded(fps=rate) for rate in (2, 24, 25, 30, 60)},
    "29.97fps.mp4": encoded(fps="30000/1001", frames=150),
    "29.97fps.mkv": encoded(fps="30000/1001", frames=150, shown=due(_IN_MILLISECONDS, 5.005, 3)),
    "variable.mp4": _uneven([(10, 500), (25, 37), (40, 900)]),
    "variable.mkv": _uneven([(3, 273), (30, 1000)]),
    "pyramid.mp4": encoded(f"{H264} -x264-params bframes=7:b-adapt=0:b-pyramid=normal:keyint=24"),
    "open-gop.mp4": encoded(f"{H264} -x264-params open-gop=1:keyint=11:bframes=3:b-adapt=0"),
    "open-gop-after-idr.mp4": encoded(f"{H264} -x264-params open-gop=1:keyint=2:b-adapt=0"),
    "open-gop.mpg": encoded("-c:v mpeg2video -q:v 2 -bf 2 -g 12"),
    "intra-refresh.mp4": encoded(f"{H264} -x264-params intra-refresh=1:keyint=8"),
    "hevc.mp4": encoded(f"{X265}:keyint=12:open-gop=1:bframes=4 -pix_fmt yuv420p"),
    "hevc-layers.mp4": encoded(f"{X265}:temporal-layers=1:bframes=4 -pix_fmt yuv420p"),
    # Geometry
    "portrait.mp4": encoded(source=(288, 512), size=(224, 398)),
    "landscape.mp4": encoded(source=(640, 360), size=(398, 224)),
    "odd.webm": encoded(f"-c:v libvpx-vp9 {VPX} -pix_fmt yuv420p", source=(193, 129)),
    "anamorphic.mp4": encoded(f"-vf setsar=2 {H264}"),
    "size-change.ts": Kind(_spliced(101, (288, 192)), USUAL),
    "size-change.ivf": Kind(_vp9_size_change, USUAL),
    "interlaced.h264": encoded(INTERLACED, fps=25, warnings=("interlaced",)),
    "interlaced.mp4": encoded(INTERLACED, warnings=("interlaced",)),
    # Time
    "late-start.mkv": encoded(f"{H264} -output_ts_offset 8.7"),
    "late-start.mp4": encoded(f"{H264} -output_ts_offset 3"),
    "negative-start.ts": encoded(f"{H264} -output_ts_offset -2 -avoid_negative_ts disabled"),
    "edit-list.mp4": _edit_list(),
    "edit-list-open-gop.mp4": _edit_list(
        f"{H264} -x264-params open-gop=1:keyint=11:bframes=3:b-adapt=0"
    ),
    "edit-list-hlg.mp4": _edit_list(
        f"{_to_bt2020('arib-std-b67')} {X265}:keyint=12:open-gop=1:bframes=4", warnings=("hdr",)
    ),
    "missing-stamps.ts": Kind(_missing_stamps, USUAL),
    "no-timestamps.h264": encoded(),
    "b-frames.avi": encoded(),
    "packed-b-frames.avi": encoded("-c:v libxvid -q:v 2 -bf 2"),
    "no-leading-keyframe.ts": Kind(
        _no_leading_keyframe, [n + 15 for n in USUAL], first=15, warnings=("no-leading-keyframe",)
    ),
    "jump-ahead.ts": Kind(_spliced(500), USUAL, warnings=("timestamp-jump",)),
    "jump-back.ts": Kind(_spliced(70), USUAL, warnings=("timestamp-jump",)),
    "soft-telecine.mpg": Kind(_soft_telecine, _TELECINE),
    "wrong-duration.mkv": Kind(_wrong_duration, USUAL),
    "no-duration.webm": encoded(f"-c:v libvpx {VPX} -live 1"),
    "single-frame.mp4": encoded(frames=1),
    # Colour
    "full-range.mp4": encoded(tagged("bt709", "-colorspace bt709", "yuvj420p", ":out_range=pc")),
    "bt601.mp4": encoded(tagged("bt601", "-colorspace smpte170m")),
    "bt709.mp4": encoded(tagged("bt709", "-colorspace bt709")),
    "bt2020.mp4": encoded(tagged("bt2020", _BT2020)),
    "10-bit.mp4": encoded(tagged("bt601", pixels="yuv420p10le")),
    "hdr.mp4": encoded(HDR, warnings=("hdr",)),
    "hdr-av1.mp4": encoded(f"{_to_bt2020('smpte2084')} {AV1}", warnings=("hdr",)),
    "422.mp4": encoded(tagged("bt601", pixels="yuv422p")),
    "444.mp4": encoded(tagged("bt601", pixels="yuv444p")),
    "grey.mkv": encoded("-c:v ffv1 -pix_fmt gray"),
    "grey-depth.mkv": encoded("-c:v ffv1 -pix_fmt gray16le", warnings=("depth-reduced",)),
    "rgb.mkv": encoded("-c:v libx264rgb -preset ultrafast"),
    "palette.mov": encoded(
        "-vf 'split[a][b];[a]palettegen[p];[b][p]paletteuse' -c:v png", frames=21
    ),
    "alpha.mov": encoded("-c:v qtrle -pix_fmt argb"),
    "alpha.webm": encoded(f"-c:v libvpx-vp9 {VPX} -pix_fmt yuva420p"),
    # Containers
    "mpeg1.mpg": encoded("-c:v mpeg1video -q:v 2 -bf 2 -g 12", fps=25),
    "fragmented.mp4": encoded(f"{H264} -g 15 -movflags frag_keyframe+empty_moov"),
    "capitals.MOV": encoded(),
    "av1.mkv": encoded(f"{AV1} -pix_fmt yuv420p"),
    "mjpeg.avi": encoded("-c:v mjpeg -q:v 2"),
    "flash.flv": encoded("-q:v 2", fps=25),
    "windows.wmv": encoded("-q:v 2", fps=25),
    "broadcast.mxf": encoded("-q:v 2 -pix_fmt yuv420p", fps=25),
    "phone.3gp": encoded("-q:v 2", source=(176, 144), size=(176, 144)),
    "theora.ogv": encoded("-q:v 9 -pix_fmt yuv420p"),
    "vp9.ivf": encoded(f"-c:v libvpx-vp9 {VPX} -pix_fmt yuv420p"),
    "animation.gif": encoded(
        "-vf 'split[a][b];[a]palettegen[p];[b][p]paletteuse'", fps=10, frames=20
    ),
    "cover-art.mp4": Kind(_cover_art, USUAL),
    "two-streams.mkv": Kind(_two_streams, USUAL),
    # Damage
    "truncated.mp4": Kind(_truncated, USUAL, warnings=("truncated",)),
    "lost-frame.mp4": Kind(_lost_frame, [0, 10, 19, 30, 40, 50], warnings=("decode-errors",)),
}
