"""Commands take whole groups of flags from here, and `--help` lists flags under their topics."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from vidprep.cli import flags
from vidprep.cli.flags import flag
from vidprep.text import ListPath

Flags = dict[str, Any]
"""Flags maps each keyword to its annotation. Every one defaults to None."""


def _number_or_word(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[+-]?\d+", text.strip()) else text


_PICTURE: Flags = {
    "size": Annotated[
        Any,
        typer.Option(metavar="N|source", help="The short side, in pixels.", parser=_number_or_word),
    ],
    "max_pixels": Annotated[int | None, flag("Width x height, in place of --size.", "N")],
    "min_pixels": Annotated[
        int | None, flag("Enlarge a smaller picture to this width x height.", "N")
    ],
    "total_pixels": Annotated[int | None, flag("The most pixels in all frames together.", "N")],
    "multiple": Annotated[int | None, flag("Make both sides a multiple of this.", "N")],
    "crop": Annotated[bool | None, flag("Keep only the centre square.")],
    "shape": Annotated[
        str | None, flag("An exact size; of several, the nearest in aspect.", "WxH[,WxH...]")
    ],
    "fit": Annotated[str | None, flag("Crop to the shape, or add bars.", "cover|pad")],
    "square_pixels": Annotated[bool | None, flag("Correct non-square pixels.")],
    "deinterlace": Annotated[bool | None, flag("Deinterlace frames that are flagged so.")],
    "tonemap": Annotated[bool | None, flag("Map HDR to SDR. Needs --engine ffmpeg.")],
    "vf": Annotated[str | None, flag("Extra filters. Needs --engine ffmpeg.", "FILTERS")],
}
_FRAMES: Flags = {
    "fps": Annotated[
        str | None,
        flag("A rate; or keep every frame, timed as in the source or evenly.", "R|source|even"),
    ],
    "min_frames": Annotated[int | None, flag("Raise a short video's rate to reach N.", "N")],
    "max_frames": Annotated[int | None, flag("Lower a long video's rate to stay at N.", "N")],
    "spacing": Annotated[str | None, flag("Where the kept frames lie.", "rate|first-to-last")],
    "frame_multiple": Annotated[
        int | None, flag("Round a first-to-last count down to a multiple.", "N")
    ],
    "keep_duration": Annotated[
        bool | None, flag("Time first-to-last frames to last as the source does.")
    ],
    "snap": Annotated[float | None, flag("Take a source keyframe if one is this near.", "SECONDS")],
    "clip_frames": Annotated[int | None, flag("Cut into clips of exactly N frames.", "N")],
    "clock": Annotated[
        str | None,
        flag("Listed times count from the first frame, or as players do.", "video|player"),
    ],
}
_ENCODING: Flags = {
    "codec": Annotated[str | None, flag("mjpeg is larger, and reads faster.", "h264|mjpeg")],
    "gop": Annotated[int | None, flag("Frames from one keyframe to the next.", "N")],
    "crf": Annotated[float | None, flag("H.264's quality, from 1 (best) to 51.", "N")],
    "preset": Annotated[str | None, flag("auto, or ultrafast to veryslow.", "NAME")],
    "fast_decode": Annotated[bool | None, flag("Larger files that decode faster.")],
    "tune_for": Annotated[str | None, flag("What x264 spends its bits on.", "model|psnr")],
    "qscale": Annotated[int | None, flag("Motion JPEG's quality, from 1 (best) to 31.", "N")],
    "keep_audio": Annotated[bool | None, flag("Keep the sound, as AAC.")],
    "keep_names": Annotated[bool | None, flag("Keep .avi, .webm and so on; the content is MP4.")],
}
RECIPE: Flags = {
    "profile": Annotated[
        str | None,
        flag(
            "clip4clip (the default), compact, faithful, fastest, action, vlm, qwen2.5-vl, "
            "qwen3-vl, generation, or a TOML file.",
            "NAME[@N]|FILE",
        ),
    ],
    **_PICTURE,
    **_FRAMES,
    **_ENCODING,
}
LIST: Flags = {
    "list": Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Take only the videos that this file names. Repeats, for their union.",
            callback=lambda paths: [ListPath(path) for path in paths] if paths else None,
        ),
    ],
    "column": flags.Column,
    "start_column": flags.StartColumn,
    "end_column": flags.EndColumn,
    "segments_column": Annotated[
        str | None, flag("The field that holds [start, end] pairs.", "NAME")
    ],
    "strip_prefix": flags.StripPrefix,
}
WORKERS: Flags = {
    "jobs": flags.Jobs,
    "shard": Annotated[str | None, flag("Do one share; auto reads a Slurm array.", "I/N|auto")],
    "scheduler": Annotated[str | None, flag("Run on this Dask cluster.", "ADDRESS")],
    "max_memory": Annotated[str | None, flag("Default: 80% of the usable memory.", "SIZE")],
    "stall_timeout": Annotated[
        float | None, flag("Give up on a stalled video. Default: 120.", "SECONDS")
    ],
}
_TOPICS = {
    "Picture": [*_PICTURE],
    "Frames and cuts": [*_FRAMES, "chunk"],
    "Encoding": [*_ENCODING, "engine", "ffmpeg", "hwaccel"],
    "Which files": [*LIST, "exclude", "copy_other", "keep_archives"],
    "Workers": [*WORKERS],
}


def with_flags(*groups: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these groups of flags, which it receives in its `**settings`."""

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        added = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for group in groups
            for name, kind in group.items()
        )
        vars(command)["__signature__"] = signature.replace(parameters=[*own, *added])
        command.__annotations__ |= {name: kind for group in groups for name, kind in group.items()}
        return command

    return extend


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings whose flags were typed."""
    return {name: value for name, value in settings.items() if value is not None}


def as_words(settings: dict[str, Any], *groups: Flags) -> list[str]:
    """Spell the typed flags of these groups, for a command that the user may run next."""
    words = []
    for name, value in given(settings).items():
        if any(name in group for group in groups):
            spelling = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
            for each in value if isinstance(value, list) else [value]:
                words += [spelling] if isinstance(each, bool) else [spelling, str(each)]
    return words


class GroupedCommand(TyperCommand):
    """A GroupedCommand lists its flags by topic, if it takes a whole recipe."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        if not any(each.name == "profile" for each in parameters):
            super().format_options(ctx, formatter)
            return
        sections: dict[str, list[Any]] = {name: [] for name in ("Arguments", "Options", *_TOPICS)}
        for each in parameters:
            other = "Arguments" if each.param_type_name == "argument" else "Options"
            topic = next((name for name, own in _TOPICS.items() if each.name in own), other)
            sections[topic] += filter(None, [each.get_help_record(ctx)])
        for topic, records in sections.items():
            if records:
                with formatter.section(topic):
                    formatter.write_dl(records)
