"""The settings of a run that do not shape its outputs, each declared once with its help."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

from vidprep.recipe import is_rate
from vidprep.settings import (
    SWITCH,
    Values,
    checked,
    declared_settings,
    number,
    one_of,
    setting,
    text,
    whole,
)
from vidprep.sources.shard import Shard, parse_shard
from vidprep.text import allowed_failures

_run, _files = partial(setting, "Options"), partial(setting, "Which files")
_workers, _encoding = partial(setting, "Workers"), partial(setting, "Encoding")
_COUNT = whole(1, 10**9)
_GLOBS = Values(lambda value: True, "a glob, or several", "GLOB", list[str])
_RATE = Values(
    partial(is_rate, highest=10**9), "a rate from 0.001 to 1e9, such as 12 or 30000/1001", "RATE"
)


def _parsed_later(placeholder: str) -> Values:
    """Allow any value, for a setting that its own parser checks."""
    return Values(lambda value: True, "", placeholder)


@dataclass(frozen=True)
class Options:
    """The settings of a run that are not part of its recipe."""

    chunk: int | None = setting(
        "Frames and cuts", None, _COUNT, "Split each video into chunks of so many seconds."
    )
    engine: str = _encoding(
        "libav", one_of("libav", "ffmpeg"), "libav is built in; ffmpeg runs your binary."
    )
    ffmpeg: str | None = _encoding(
        None, text("a path", "PATH"), "The ffmpeg binary. Default: from PATH."
    )
    hwaccel: str | None = _encoding(
        None, text("a name", "NAME"), "Hardware decoding. Needs the ffmpeg engine."
    )
    exclude: tuple[str, ...] = _files(
        (), _GLOBS, "Count matches as other files, not as videos. Repeats."
    )
    frame_folders: str | None = _files(
        None,
        _RATE,
        "Take each folder of numbered images as a video; the numbers count RATE a second.",
    )
    copy_other: bool = _files(False, SWITCH, "Copy the files that are not videos too.")
    keep_archives: bool = _files(False, SWITCH, "Turn each tar into a tar of its name.")
    jobs: int | None = _workers(
        None, _COUNT, "Workers. Default: the cores that this process may use."
    )
    shard: Shard = _workers(
        Shard(), _parsed_later("I/N|auto"), "Do one share; auto reads a Slurm array."
    )
    max_memory: int | str | None = _workers(
        None, _parsed_later("SIZE"), "A size such as 8GiB. Default: 80% of the usable memory."
    )
    stall_timeout: float = _workers(
        120, number(0.001, 10**6, "SECONDS"), "Fail a stalled video. Default: 120."
    )
    max_failures: int | str = _run(
        0, _parsed_later("N|N%"), "The run fails if more videos do. Default: 0."
    )
    strict: bool = _run(False, SWITCH, "Decode every frame, and fail damaged files.")
    overwrite: bool = _run(
        False,
        SWITCH,
        "Allow another recipe, another dataset or foreign files in OUT. A source that has changed"
        " replaces its output even if it looks unfinished, and deletes it if it is not a video.",
    )
    dry_run: bool = _run(False, SWITCH, "Only count what would be done.")


OPTIONS = declared_settings(Options)


def options_from(keywords: Mapping[str, Any]) -> Options:
    """Check the keywords of a call that are options, and return them. None means the default."""
    given = {name: keywords[name] for name in OPTIONS if keywords.get(name) not in (None, "")}
    values = {name: OPTIONS[name].checked(name, value) for name, value in given.items()}
    globs = values.get("exclude", ())
    globs = [globs] if isinstance(globs, str) else globs
    values["exclude"] = checked("exclude", globs, tuple[str, ...], _GLOBS.words)
    if rate := values.get("frame_folders"):
        values["frame_folders"] = str(Fraction(str(rate)).limit_denominator(10_000))
    values["shard"] = parse_shard(values.get("shard"))  # Here, as `auto` reads the environment.
    allowed_failures(values.get("max_failures", 0), 0)
    return Options(**values)
