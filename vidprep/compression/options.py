"""Options are the settings of a run that do not shape its outputs. They are checked up front."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from vidprep.checks import checked, unknown_name_error
from vidprep.compression.layout import Layout
from vidprep.errors import UsageError
from vidprep.lists.fields import Columns
from vidprep.lists.reading import Listed, list_file
from vidprep.lists.selection import VideoList
from vidprep.manifest.header import Header
from vidprep.profiles import DEFAULT_PROFILE, FIRST_RELEASE, load_recipe, resolve_profile
from vidprep.recipe import KEYS, Recipe, stored_recipe
from vidprep.sources.shard import parse_shard
from vidprep.storage.locations import Location
from vidprep.storage.own_files import HEADER
from vidprep.storage.store import Store
from vidprep.units import allowed_failures

ENGINES = ("libav", "ffmpeg")

# Each description finishes the sentence "NAME must be ...".
_Count = Annotated[Annotated[int, Meta(ge=1)] | None, "a whole number from 1 up"]
_Switch = Annotated[bool, "True or False"]
_Name = Annotated[str | None, "a name"]
_Path = Annotated[str | None, "a path"]


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The docstring of `compress` describes each of these fields."""

    jobs: _Count = None
    engine: Annotated[str, " or ".join(ENGINES)] = "libav"
    ffmpeg: _Path = None
    hwaccel: _Name = None
    shard: Annotated[str | tuple[int, int] | None, "'auto', 'I/N' or a pair"] = None
    list: _Path = None
    column: _Name = None
    start_column: _Name = None
    end_column: _Name = None
    segments_column: _Name = None
    strip_prefix: _Name = None
    exclude: Annotated[tuple[str, ...], "a glob, or several"] = ()
    keep_archives: _Switch = False
    chunk: _Count = None
    copy_other: _Switch = False
    strict: _Switch = False
    overwrite: _Switch = False
    dry_run: _Switch = False
    max_failures: Annotated[int | str, "a count or a percentage such as 2%"] = 0
    max_memory: Annotated[int | float | str | None, "a size such as 500MB or 8GiB"] = None
    stall_timeout: Annotated[float, Meta(gt=0, le=1e6), "above 0 and at most 1e6 seconds"] = 120

    @property
    def cuts_segments(self) -> bool:
        return bool(self.start_column or self.segments_column)

    def layout(self, recipe: Recipe) -> Layout:
        if self.chunk:
            return Layout("chunks", self.chunk)
        if recipe.clip_frames:
            return Layout("clips of segments" if self.cuts_segments else "clips")
        return Layout("segments" if self.cuts_segments else "whole")

    @property
    def columns(self) -> Columns:
        return Columns(
            self.column, self.start_column, self.end_column, self.segments_column, self.strip_prefix
        )


SETTINGS = (*KEYS, *Options.__struct_fields__)
"""These keywords of `compress` go into its recipe or its options."""


def _checked_option(name: str, value: Any) -> Any:
    kind = Options.__annotations__[name]
    if kind is _Switch and type(value) is int and value in (0, 1):  # As argparse's type=int gives.
        return bool(value)
    if kind in (_Name, _Path) and not value:
        return None
    if name == "exclude" and isinstance(value, str):
        return (value,)
    return checked(name, value, kind, kind.__metadata__[-1])


def _check_together(options: Options, recipe: Recipe) -> None:
    allowed_failures(options.max_failures, 0)
    if options.engine not in ENGINES:
        raise unknown_name_error("engine", options.engine, ENGINES)
    for name in ("vf", "tonemap", "hwaccel", "ffmpeg"):
        if options.engine != "ffmpeg" and getattr(recipe if name in KEYS else options, name):
            raise UsageError(f"--{name} needs the ffmpeg engine: add --engine ffmpeg")
    if options.keep_archives and (options.list or options.chunk or recipe.clip_frames):
        raise UsageError(
            "--keep-archives keeps samples whole, so it takes no --list, --chunk or clip_frames"
        )
    if recipe.clock == "player" and not options.cuts_segments:
        raise UsageError("--clock player is for the times in a list: add --start-column")
    if not options.chunk:
        return
    if options.start_column or options.end_column or options.segments_column:
        raise UsageError("--chunk and --start-column both cut videos; give only one")
    if recipe.clip_frames:
        raise UsageError("--chunk and clip_frames both cut videos; give only one")
    if recipe.rate is None or not recipe.has_fixed_rate:
        raise UsageError("--chunk needs a fixed --fps, without min_frames or max_frames")
    if (frames := recipe.rate * options.chunk).denominator != 1:
        raise UsageError(
            f"--chunk {options.chunk} at {recipe.fps} fps gives {float(frames):g} frames a chunk; "
            "choose an --fps that gives whole frames, such as 30"
        )


def _continue_with(stored: Header, options: Options) -> tuple[Recipe, Options]:
    """Take the recipe of an existing OUT, with the chunks and the engine that go with it."""
    try:
        recipe = stored_recipe(stored.recipe)
    except UsageError as error:
        raise UsageError(f"cannot continue with the recipe in {HEADER}: {error}") from None
    if not (options.chunk or options.cuts_segments):
        options = msgspec.structs.replace(options, chunk=Layout.parse(stored.layout).chunk_seconds)
    if recipe.vf or recipe.tonemap:
        options = msgspec.structs.replace(options, engine="ffmpeg")
    return recipe, options


def _with_stored_selection(stored: Header, options: Options, out: Store) -> Options:
    """Go on keeping an existing OUT's archives, and excluding what it excludes."""
    if options.keep_archives and not stored.keep_archives:
        raise UsageError(
            f"{out} holds unpacked archives; for --keep-archives, choose another folder"
        )
    exclude = options.exclude or stored.exclude
    return msgspec.structs.replace(options, keep_archives=stored.keep_archives, exclude=exclude)


def split_settings(settings: dict[str, Any]) -> tuple[dict[str, Any], Options]:
    """Check a command's keywords, and return the recipe's keys among them and its options."""
    for name in settings:
        if name not in SETTINGS:
            raise unknown_name_error("setting", name, [*SETTINGS, "profile", "scheduler"])
    given = {name: value for name, value in settings.items() if value is not None}
    if "list" in given:  # Options go to every worker, so they hold only a list's name.
        given["list"] = list_file(given["list"])
    flags = {key: given.pop(key) for key in KEYS if key in given}
    options = Options(**{name: _checked_option(name, value) for name, value in given.items()})
    options.columns.check(options.list)
    # Settled here, since `auto` reads the environment of this process.
    return flags, msgspec.structs.replace(options, shard=tuple(parse_shard(options.shard)))


def read_list(
    listed: Listed | None, options: Options, root: str
) -> tuple[VideoList | None, Options]:
    """Read a list. A table of shots from `scan` names its own columns of times."""
    if listed is None or not options.list:
        return None, options
    videos = VideoList(listed, root, options.columns)
    if videos.has_segments and not options.cuts_segments:
        options = msgspec.structs.replace(options, start_column="start", end_column="end")
    return videos, options


def settle_recipe(
    profile: Location | None,
    flags: dict[str, Any],
    options: Options,
    out: Store,
    stored: Header | None,
) -> tuple[Recipe, Options, str | None]:
    """Return a run's recipe, options and profile, as far as an existing OUT has a say in them."""
    if stored:
        options = _with_stored_selection(stored, options, out)
    if profile is None and not flags and not options.overwrite and stored:
        (recipe, options), resolved = _continue_with(stored, options), stored.profile
    else:
        made_with = (stored.profile or FIRST_RELEASE) if stored else None
        resolved = resolve_profile(DEFAULT_PROFILE if profile is None else profile, made_with)
        recipe = load_recipe(resolved, **flags)
    _check_together(options, recipe)
    return recipe, options, resolved
