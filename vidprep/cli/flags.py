"""Several commands share these arguments and flags, so that they mean the same everywhere."""

import re
from typing import Annotated, Any

import typer


def flag(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=metavar is not None)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


READER_NAMES = "decord (the default), pyav, opencv, torchcodec or vidprep"
SAMPLER_FORMS = "uniform:N, fps:R, clip:NxS or all"

Src = Annotated[str, argument("SRC", "A folder, an archive, an LMDB, one video, or a URL.")]
Out = Annotated[str, argument("OUT", "The compressed corpus.")]
NearbyOut = Annotated[
    str | None, argument("[OUT]", "The compressed corpus. Default: the one in the current folder.")
]
Source = Annotated[
    str | None, flag("The sources, if they have moved or if OUT is another tool's work.", "SRC")
]
Json = Annotated[bool, switch("--json", "Print one JSON document.")]
ReplaceFile = Annotated[
    bool, switch("--overwrite", "Let -o replace a file of another kind, or one in the source.")
]
Seed = Annotated[int, flag("Fixes the random sample.", "N")]
Jobs = Annotated[
    int | None, flag("Workers. Default: the cores that this process may use.", "N", "--jobs", "-j")
]
Embed = Annotated[
    str | None,
    flag("Also compare embeddings. Default model: openai/clip-vit-base-patch32.", "[MODEL]"),
]
MinCosine = Annotated[
    float | None, flag("The floor for the frames' mean cosine. Needs --embed.", "COSINE")
]
Reader = Annotated[str | None, flag(f"{READER_NAMES}.", "NAME")]


def _number_or_word(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[+-]?\d+", text.strip()) else text


Profile = Annotated[
    str | None,
    flag(
        "clip4clip (the default), compact, faithful, fastest, action, vlm, qwen2.5-vl, qwen3-vl, "
        "or a TOML file.",
        "NAME[@N]|FILE",
    ),
]
# These are the recipe's keys. None leaves the profile's value.
Size = Annotated[
    Any, typer.Option(metavar="N|source", help="The short side, in pixels.", parser=_number_or_word)
]
MaxPixels = Annotated[int | None, flag("Width x height, in place of --size.", "N")]
MinPixels = Annotated[int | None, flag("Enlarge a smaller picture to this width x height.", "N")]
TotalPixels = Annotated[int | None, flag("The most pixels in all frames together.", "N")]
Multiple = Annotated[int | None, flag("Make both sides a multiple of this.", "N")]
Crop = Annotated[bool | None, flag("Keep only the centre square.")]
Fps = Annotated[
    str | None,
    flag("A rate; or keep every frame, timed as in the source or evenly.", "R|source|even"),
]
MinFrames = Annotated[int | None, flag("Raise a short video's rate to reach N.", "N")]
MaxFrames = Annotated[int | None, flag("Lower a long video's rate to stay at N.", "N")]
Spacing = Annotated[str | None, flag("Where the kept frames lie.", "rate|first-to-last")]
FrameMultiple = Annotated[int | None, flag("Round a first-to-last count down to a multiple.", "N")]
KeepDuration = Annotated[bool | None, flag("Time first-to-last frames to last as the source does.")]
Snap = Annotated[float | None, flag("Take a source keyframe if one is this near.", "SECONDS")]
Codec = Annotated[str | None, flag("mjpeg is larger, and reads faster.", "h264|mjpeg")]
Gop = Annotated[int | None, flag("Frames from one keyframe to the next.", "N")]
Crf = Annotated[float | None, flag("H.264's quality, from 1 (best) to 51.", "N")]
Preset = Annotated[str | None, flag("auto, or ultrafast to veryslow.", "NAME")]
FastDecode = Annotated[bool | None, flag("Larger files that decode faster.")]
TuneFor = Annotated[str | None, flag("What x264 spends its bits on.", "model|psnr")]
Qscale = Annotated[int | None, flag("Motion JPEG's quality, from 1 (best) to 31.", "N")]
KeepAudio = Annotated[bool | None, flag("Keep the sound, as AAC.")]
KeepNames = Annotated[bool | None, flag("Keep .avi, .webm and so on; the content is MP4.")]
SquarePixels = Annotated[bool | None, flag("Correct non-square pixels.")]
Deinterlace = Annotated[bool | None, flag("Deinterlace frames that are flagged so.")]
Tonemap = Annotated[bool | None, flag("Map HDR to SDR. Needs --engine ffmpeg.")]
Vf = Annotated[str | None, flag("Extra filters. Needs --engine ffmpeg.", "FILTERS")]
Clock = Annotated[
    str | None, flag("Listed times count from the first frame, or as in a player.", "video|player")
]

ListFile = Annotated[str | None, flag("Take only the videos that this file names.", "FILE")]
Column = Annotated[
    str | None,
    flag("The field that names the video, or a template such as {id}_{start:06d}.", "NAME"),
]
StartColumn = Annotated[
    str | None, flag("The field with each segment's start: seconds or HH:MM:SS.mmm.", "NAME")
]
EndColumn = Annotated[str | None, flag("The field with each segment's end.", "NAME")]
SegmentsColumn = Annotated[str | None, flag("The field that holds [start, end] pairs.", "NAME")]
StripPrefix = Annotated[
    str | None, flag("The folder at the start of the listed paths that stands for SRC.", "PATH")
]
