"""The settings of a run that do not shape its outputs, checked before any work."""

import re
from dataclasses import dataclass, fields
from typing import Any

from vidprep.corpus.locations import Location
from vidprep.errors import UsageError
from vidprep.recipe import KEYS, Recipe, load_recipe, unknown
from vidprep.units import at_least

ENGINES = ("libav", "ffmpeg")


@dataclass(frozen=True, kw_only=True)
class Options:
    jobs: int | None = None
    engine: str = "libav"
    ffmpeg: Location | None = None
    hwaccel: str | None = None
    shard: str | tuple[int, int] | None = None
    list: Location | None = None
    column: str | None = None
    start_column: str | None = None
    end_column: str | None = None
    chunk: int | None = None
    copy_other: bool = False
    strict: bool = False
    overwrite: bool = False
    dry_run: bool = False
    max_failures: int | str = 0
    max_memory: int | str | None = None
    stall_timeout: float = 120

    @property
    def layout(self) -> str:
        if self.chunk:
            return f"chunks of {self.chunk} s"
        return "segments" if self.start_column else "whole"

    def allowed_failures(self, selected: int) -> float:
        match = re.fullmatch(r"(\d+)|(\d+(?:\.\d+)?)%", str(self.max_failures).strip())
        if not match or float(match[2] or 0) > 100:
            raise UsageError(
                f"max_failures must be a count or a percentage such as 2%, "
                f"not {self.max_failures!r}"
            )
        return int(match[1]) if match[1] else float(match[2]) * selected / 100 + 1e-9


def _check(options: Options, recipe: Recipe) -> None:
    at_least(1, jobs=options.jobs, chunk=options.chunk)
    options.allowed_failures(0)
    timeout = options.stall_timeout
    if not isinstance(timeout, int | float) or not 0 < timeout <= 1e6:
        raise UsageError(f"stall_timeout must be above 0 and at most 1e6 seconds, not {timeout!r}")
    if options.engine not in ENGINES:
        raise unknown("engine", str(options.engine), ENGINES)
    for name in ("vf", "tonemap", "hwaccel", "ffmpeg"):
        if options.engine != "ffmpeg" and getattr(recipe if name in KEYS else options, name):
            raise UsageError(f"--{name} needs the ffmpeg engine: add --engine ffmpeg")
    for name in ("column", "start_column", "end_column"):
        if getattr(options, name) and not options.list:
            raise UsageError(f"--{name.replace('_', '-')} names a column of a list: add --list")
    if not options.chunk:
        return
    if options.start_column or options.end_column:
        raise UsageError("--chunk and --start-column both cut videos; give only one")
    if recipe.rate is None or recipe.min_frames or recipe.max_frames:
        raise UsageError("--chunk needs a fixed --fps, without min_frames or max_frames")
    if (frames := recipe.rate * options.chunk).denominator != 1:
        raise UsageError(
            f"--chunk {options.chunk} at {recipe.fps} fps gives {float(frames):g} frames a chunk; "
            "choose an --fps that gives whole frames, such as 30"
        )


def read_settings(profile: Location, settings: dict[str, Any]) -> tuple[Recipe, Options]:
    own = [field.name for field in fields(Options)]
    for name in settings:
        if name not in (valid := [*KEYS, *own, "scheduler"]):
            raise unknown("setting", name, valid)
    recipe = load_recipe(profile, **{key: settings.get(key) for key in KEYS})
    options = Options(**{key: settings[key] for key in own if settings.get(key) is not None})
    _check(options, recipe)
    return recipe, options
