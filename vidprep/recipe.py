"""A recipe holds the settings that shape an output."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any

import msgspec

from vidprep.checks import unknown_name_error
from vidprep.errors import UsageError

PROFILE_FORMAT = 1
MAX_SIDE = 16384
EVERY_FRAME = ("source", "even")
"""These values of `fps` keep every frame: with the source's timing, or evenly timed."""
CODEC_KEYS = {"h264": ("gop", "crf", "preset", "fast_decode", "tune_for"), "mjpeg": ("qscale",)}
"""Each codec has these keys of its own, which mean nothing to another."""
_SIZE_KEYS = {
    "size": ("min_pixels", "total_pixels", "fit"),
    "max_pixels": ("fit",),
    "shape": ("min_pixels", "total_pixels", "multiple", "crop"),
}
"""Each of these keys sets the picture's size, and has no use for the keys beside it."""
PRESETS = (
    "ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow"
)  # fmt: skip


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """A Recipe has a value for every key. docs/compress.md describes them.

    A key that is added later must default to what vidprep did without it. The digest leaves
    defaults out, so that stored corpora then keep theirs.
    """

    size: int | str | None = 224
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
    snap: int | float = 0
    codec: str = "h264"
    tune_for: str = "psnr"
    qscale: int = 2
    min_pixels: int | None = None
    total_pixels: int | None = None
    spacing: str = "rate"
    frame_multiple: int = 1
    keep_duration: bool = False
    shape: str | None = None
    fit: str = "cover"
    clip_frames: int | None = None

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Return each width and height that `shape` allows."""
        return _shapes(self.shape or "")

    @property
    def rate(self) -> Fraction | None:
        """Return the output's frame rate, or None if every frame is kept."""
        return None if self.fps in EVERY_FRAME else Fraction(str(self.fps))

    @property
    def has_fixed_rate(self) -> bool:
        adapts = self.min_frames or self.max_frames or self.spacing != "rate"
        return self.rate is not None and not adapts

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
        settings = {"format": PROFILE_FORMAT, **keys_in_effect(self.as_dict())}
        return "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items()
        )


KEYS: tuple[str, ...] = Recipe.__struct_fields__


def keys_in_effect(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's keys that have a value, without those that mean nothing in it."""
    own = settings.get("codec", Recipe().codec)
    unused = {key for codec, keys in CODEC_KEYS.items() if codec != own for key in keys}
    unused |= set() if settings.get("shape") else {"fit"}
    return {
        key: value for key, value in settings.items() if value is not None and key not in unused
    }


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


def _shapes(value: str) -> list[tuple[int, int]]:
    """Read sizes such as "832x480,480x832", and return none if one is malformed."""
    found = [re.fullmatch(r"\s*(\d{1,5})[xX](\d{1,5})\s*", part) for part in value.split(",")]
    return [(int(each[1]), int(each[2])) for each in found if each] if all(found) else []


def _is_shape(value: Any) -> bool:
    shapes = _shapes(value) if type(value) is str else []
    return bool(shapes) and all(_is_side(side) for shape in shapes for side in shape)


def _number(low: int, high: int) -> tuple[Callable[[Any], bool], str]:
    return (
        lambda value: type(value) in (int, float) and low <= value <= high,
        f"from {low} to {high}",
    )


def _one_of(*names: str) -> tuple[Callable[[Any], bool], str]:
    return lambda value: value in names, " or ".join(names)


_is_side, _SIDES = _whole(2, MAX_SIDE, step=2)
_SWITCH = (lambda value: type(value) is bool, "true or false")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "size": (lambda value: value == "source" or _is_side(value), f"{_SIDES}, or 'source'"),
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
    "crf": _number(1, 51),
    "preset": (lambda value: value in ("auto", *PRESETS), "auto or one of " + ", ".join(PRESETS)),
    "clock": _one_of("video", "player"),
    "snap": _number(0, 3600),
    "codec": _one_of(*CODEC_KEYS),
    "tune_for": _one_of("psnr", "model"),
    "qscale": _whole(1, 31),
    "min_pixels": _whole(4, MAX_SIDE**2),
    "total_pixels": _whole(4, 10**15),
    "spacing": _one_of("rate", "first-to-last"),
    "frame_multiple": _whole(1, 1000),
    "shape": (_is_shape, f"WIDTHxHEIGHT or several, such as 832x480,480x832, each side {_SIDES}"),
    "fit": _one_of("cover", "pad"),
    "clip_frames": _whole(1, 100_000),
    "vf": (lambda value: type(value) is str and bool(value.strip()), "an ffmpeg filter chain"),
}


def _plain_rate(value: Any) -> int | float | str:
    """Give each rate one spelling, so that 3, 3.0 and "6/2" are the same recipe."""
    if value in EVERY_FRAME:
        return str(value)
    rate = Fraction(str(value)).limit_denominator(100_000)
    if rate.denominator == 1:
        return int(rate)
    return float(rate) if Fraction(str(float(rate))) == rate else str(rate)


def with_settings(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Return a recipe with these keys changed, after checking each."""
    for key, value in settings.items():
        if key not in KEYS:
            raise unknown_name_error("recipe key", key, KEYS)
        is_valid, valid = _RULES.get(key, _SWITCH)
        if not is_valid(value):
            raise UsageError(f"{key} must be {valid}, not {value!r}")
    changes = dict(settings)
    if len(sizes := [key for key in _SIZE_KEYS if key in changes]) > 1:
        raise UsageError(f"{sizes[0]} and {sizes[1]} both set the picture's size; give only one")
    if sizes:  # It replaces the profile's way of setting the size, with all that goes with that.
        replaced = {key: getattr(Recipe(), key) for key in _SIZE_KEYS[sizes[0]]}
        changes = dict.fromkeys(_SIZE_KEYS) | replaced | changes
    if changes.get("shape"):
        changes["shape"] = ",".join(f"{w}x{h}" for w, h in _shapes(changes["shape"]))
    if "fps" in changes:
        changes["fps"] = _plain_rate(changes["fps"])
    if changes.get("fps") in EVERY_FRAME:
        sampling = ("min_frames", "max_frames", "spacing", "frame_multiple", "keep_duration")
        changes = {key: getattr(Recipe(), key) for key in sampling} | changes
    for key in changes.keys() & {"crf", "snap"}:
        if changes[key] == int(changes[key]):
            changes[key] = int(changes[key])
    return msgspec.structs.replace(recipe, **changes)


def stored_recipe(settings: Mapping[str, Any]) -> Recipe:
    """Check the recipe in a corpus's header, before a run continues with it."""
    given = {key: value for key, value in settings.items() if value is not None}
    return with_settings(Recipe(), given)


def for_its_codec(recipe: Recipe) -> Recipe:
    """Return a recipe with other codecs' keys at their defaults, so that they count for nothing."""
    return stored_recipe(keys_in_effect(recipe.as_dict()))


def check_keys_agree(recipe: Recipe, flags: Collection[str]) -> None:
    """Refuse keys that contradict each other, and `flags` that would have no effect."""
    for codec, keys in CODEC_KEYS.items():
        if codec != recipe.codec and (idle := [key for key in keys if key in flags]):
            raise UsageError(
                f"{idle[0]} is a setting of {codec}, but the codec is {recipe.codec}, which takes "
                f"{', '.join(CODEC_KEYS[recipe.codec])}; or add --codec {codec}"
            )
    if recipe.rate is None and (recipe.min_frames or recipe.max_frames):
        raise UsageError(
            f"min_frames and max_frames adapt the rate, so fps cannot be {recipe.fps!r}"
        )
    if recipe.rate is None and recipe.snap:
        raise UsageError(f"snap chooses among frames, but fps {recipe.fps!r} keeps them all")
    if recipe.min_frames and recipe.max_frames and recipe.min_frames > recipe.max_frames:
        raise UsageError(
            f"min_frames ({recipe.min_frames}) is above max_frames ({recipe.max_frames})"
        )
    if recipe.spacing == "rate" and (recipe.frame_multiple > 1 or recipe.keep_duration):
        raise UsageError("frame_multiple and keep_duration need spacing first-to-last")
    if recipe.spacing != "rate" and (recipe.rate is None or recipe.snap):
        raise UsageError("spacing first-to-last needs a rate for fps, and no snap")
    if (recipe.min_pixels or recipe.total_pixels) and not recipe.max_pixels:
        raise UsageError("min_pixels and total_pixels go with max_pixels, and not with size")
    if recipe.min_pixels and recipe.max_pixels and recipe.min_pixels > recipe.max_pixels:
        raise UsageError(
            f"min_pixels ({recipe.min_pixels}) is above max_pixels ({recipe.max_pixels})"
        )
    if recipe.shape and (recipe.crop or recipe.multiple != 2):
        raise UsageError("shape is an exact size, so it takes neither crop nor multiple; see fit")
    if not recipe.shape and ("fit" in flags or recipe.fit != "cover"):
        raise UsageError("fit says how a picture gets its shape: add --shape")
    if recipe.clip_frames and not recipe.has_fixed_rate:
        raise UsageError("clip_frames needs a fixed fps, without min_frames, max_frames or spacing")
    side = recipe.size if isinstance(recipe.size, int) else MAX_SIDE
    if recipe.multiple**2 > (recipe.max_pixels or side**2):
        raise UsageError(f"multiple ({recipe.multiple}) is too large for that size or max_pixels")
