"""A recipe holds the settings that shape an output, and a profile is a recipe in a TOML file."""

import hashlib
import json
import os
import tomllib
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import msgspec
import webencodings

from vidprep.checks import checked, unknown_name_error
from vidprep.errors import UsageError, cause

PROFILE_FORMAT = 1
DEFAULT_PROFILE = "clip4clip"
MAX_SIDE = 16384
EVERY_FRAME = ("source", "even")
"""These values of `fps` keep every frame: with the source's timing, or evenly timed."""
PRESETS = (
    "ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow"
)  # fmt: skip


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """A Recipe has a value for every key. docs/compress.md describes them.

    A key that is added later must default to what vidprep did without it. The digest leaves
    defaults out, so that stored corpora then keep theirs.
    """

    size: int | None = 224
    max_pixels: int | None = None
    multiple: int = 2
    crop: bool = False
    fps: int | float | str = 3
    min_frames: int | None = None
    max_frames: int | None = None
    gop: int = 1
    crf: int | float = 23
    preset: str = "auto"
    fast_decode: bool = True
    keep_audio: bool = False
    keep_names: bool = False
    square_pixels: bool = False
    deinterlace: bool = False
    tonemap: bool = False
    vf: str | None = None
    clock: str = "video"

    @property
    def rate(self) -> Fraction | None:
        """Return the output's frame rate, or None if every frame is kept."""
        return None if self.fps in EVERY_FRAME else Fraction(str(self.fps))

    @property
    def x264_preset(self) -> str:
        if self.preset != "auto":
            return self.preset
        # With only keyframes it costs a sixth more bytes than veryfast; with a GOP, twice as many.
        return "ultrafast" if self.gop == 1 else "veryfast"

    @property
    def digest(self) -> str:
        defaults = Recipe().as_dict()
        own = {key: value for key, value in self.as_dict().items() if value != defaults[key]}
        return hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:16]

    def as_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def as_toml(self) -> str:
        settings = {"format": PROFILE_FORMAT, **self.as_dict()}
        return "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
            for key, value in settings.items()
            if value is not None
        )


KEYS: tuple[str, ...] = Recipe.__struct_fields__


def _whole(low: int, high: int, step: int = 1) -> tuple[Callable[[Any], bool], str]:
    kind = "an even" if step == 2 else "a whole"
    return (
        lambda value: type(value) is int and low <= value <= high and value % step == 0,
        f"{kind} number from {low} to {high}",
    )


def _is_rate(value: Any) -> bool:
    try:
        rate = Fraction(str(value))
    except (ValueError, ZeroDivisionError):
        return value in EVERY_FRAME
    return Fraction(1, 1000) <= rate <= 1000


_SWITCH = (lambda value: type(value) is bool, "true or false")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "size": _whole(2, MAX_SIDE, step=2),
    "max_pixels": _whole(4, MAX_SIDE**2),
    "multiple": _whole(2, 512, step=2),
    "fps": (
        _is_rate,
        "'source' or a rate from 0.001 to 1000, such as 3, 29.97 or 30000/1001, or 'even'",
    ),
    "min_frames": _whole(1, 10_000),
    "max_frames": _whole(1, 10_000_000),
    "gop": _whole(1, 100_000),
    # Below 1, x264 turns lossless, in a profile that many decoders lack.
    "crf": (lambda value: type(value) in (int, float) and 1 <= value <= 51, "from 1 to 51"),
    "preset": (lambda value: value in ("auto", *PRESETS), "auto or one of " + ", ".join(PRESETS)),
    "clock": (lambda value: value in ("video", "player"), "video or player"),
    "vf": (lambda value: type(value) is str and bool(value.strip()), "an ffmpeg filter chain"),
}


def _profile_folder() -> Path:
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def profile_names() -> list[str]:
    return sorted(path.stem for path in _profile_folder().glob("*.toml"))


def _read_profile(profile: str | os.PathLike[str]) -> dict[str, Any]:
    name = checked("profile", profile, str, "a profile's name or a TOML file")
    if name in profile_names():
        path = _profile_folder() / f"{name}.toml"
    elif name.lower().endswith(".toml") or os.path.isfile(name):
        path = Path(name)
    else:
        raise unknown_name_error("profile", name, [*profile_names(), "FILE.toml"])
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8")
        settings = tomllib.loads("\n".join(text.splitlines()))
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"cannot read the profile {name}: {cause(error)}") from None
    if not settings:
        raise UsageError(f"the profile {name} is empty")
    if str(version := settings.pop("format", PROFILE_FORMAT)) != str(PROFILE_FORMAT):
        raise UsageError(
            f"the profile {name} has format {version!r}; this vidprep reads {PROFILE_FORMAT}"
        )
    return settings


def _plain_rate(value: Any) -> int | float | str:
    """Give each rate one spelling, so that 3, 3.0 and "6/2" are the same recipe."""
    if value in EVERY_FRAME:
        return str(value)
    rate = Fraction(str(value)).limit_denominator(100_000)
    if rate.denominator == 1:
        return int(rate)
    return float(rate) if Fraction(str(float(rate))) == rate else str(rate)


def _apply(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    for key, value in settings.items():
        if key not in KEYS:
            raise unknown_name_error("recipe key", key, KEYS)
        is_valid, valid = _RULES.get(key, _SWITCH)
        if not is_valid(value):
            raise UsageError(f"{key} must be {valid}, not {value!r}")
    changes = dict(settings)
    if "size" in changes and "max_pixels" in changes:
        raise UsageError("size and max_pixels both set the picture's size; give only one")
    if "size" in changes or "max_pixels" in changes:
        changes = {"size": None, "max_pixels": None, **changes}
    if "fps" in changes:
        changes["fps"] = _plain_rate(changes["fps"])
    if changes.get("fps") in EVERY_FRAME:
        changes = {"min_frames": None, "max_frames": None, **changes}
    if "crf" in changes and changes["crf"] == int(changes["crf"]):
        changes["crf"] = int(changes["crf"])
    return msgspec.structs.replace(recipe, **changes)


def stored_recipe(settings: Mapping[str, Any]) -> Recipe:
    """Check the recipe in a corpus's header, before a run continues with it."""
    return _apply(Recipe(), {key: value for key, value in settings.items() if value is not None})


def load_recipe(profile: str | os.PathLike[str] = DEFAULT_PROFILE, **settings: Any) -> Recipe:
    """Read a profile and apply settings over it. A setting of None leaves the profile's value."""
    stored = _read_profile(profile)
    try:
        recipe = _apply(Recipe(), stored)
    except UsageError as error:
        raise UsageError(f"in the profile {os.fspath(profile)}: {error}") from None
    recipe = _apply(recipe, {key: value for key, value in settings.items() if value is not None})
    if recipe.rate is None and (recipe.min_frames or recipe.max_frames):
        raise UsageError(
            f"min_frames and max_frames adapt the rate, so fps cannot be {recipe.fps!r}"
        )
    if recipe.min_frames and recipe.max_frames and recipe.min_frames > recipe.max_frames:
        raise UsageError(
            f"min_frames ({recipe.min_frames}) is above max_frames ({recipe.max_frames})"
        )
    if recipe.multiple**2 > (recipe.max_pixels or (recipe.size or 0) ** 2):
        raise UsageError(f"multiple ({recipe.multiple}) is too large for that size or max_pixels")
    return recipe
