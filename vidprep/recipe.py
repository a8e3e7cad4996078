"""The recipe: the settings that shape an output, each declared once with its range and help."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

from vidprep.errors import UsageError
from vidprep.settings import (
    SWITCH,
    Values,
    declared_settings,
    number,
    one_of,
    option,
    setting,
    text,
    unknown_name_error,
    whole,
)

PROFILE_FORMAT = 1
MAX_SIDE = 16384
EVERY_FRAME = ("source", "even")
"""The values of `fps` that keep every frame: with the source's timing, or evenly timed."""
FIXED_RATE = "a fixed fps, without num_frames, min_frames, max_frames or spacing"
CODECS = ("h264", "mjpeg")
QWEN_VL_UTILS, SMOLVLM = "qwen-vl-utils", "SmolVLMVideoProcessor"
QWEN2_VL, QWEN3_VL = "Qwen2VLVideoProcessor", "Qwen3VLVideoProcessor"
PRESETS = (
    "ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow"
)  # fmt: skip
_SIZE_KEYS = {
    "size": ("min_pixels", "total_pixels", "fit"),
    "max_pixels": ("fit",),
    "shape": ("min_pixels", "total_pixels", "multiple", "crop"),
}
"""The three keys that set the picture's size, each with the other keys that it resets."""
_RATE_KEYS = ("min_frames", "max_frames", "frame_multiple")
"""The keys that adapt `fps` to each video."""


def is_rate(value: Any, highest: int = 1000) -> bool:
    try:
        return Fraction(1, 1000) <= Fraction(str(value)) <= highest
    except (ValueError, ZeroDivisionError):
        return False


def _shapes(value: str) -> list[tuple[int, int]]:
    """Parse sizes such as "832x480,480x832". Return an empty list if one is malformed."""
    found = [re.fullmatch(r"\s*(\d{1,5})[xX](\d{1,5})\s*", part) for part in value.split(",")]
    return [(int(each[1]), int(each[2])) for each in found if each] if all(found) else []


def _is_shape(value: Any) -> bool:
    shapes = _shapes(value) if type(value) is str else []
    return bool(shapes) and all(_SIDE.holds(side) for shape in shapes for side in shape)


_SIDE, _PIXELS = whole(2, MAX_SIDE, even=True), whole(4, MAX_SIDE**2)
_SIZE = Values(
    lambda value: value == "source" or _SIDE.holds(value),
    f"{_SIDE.words}, or 'source'",
    "N|source",
    int | str,
)
_RATE = Values(
    lambda value: value in EVERY_FRAME or is_rate(value),
    "'source' or a rate from 0.001 to 1000, such as 3, 29.97 or 30000/1001, or 'even'",
    "R|source|even",
)
_SHAPE = Values(
    _is_shape,
    f"WIDTHxHEIGHT or several, such as 832x480,480x832, each side {_SIDE.words}",
    "WxH[,WxH...]",
)
_PRESET = one_of("auto", *PRESETS)._replace(placeholder="NAME")
_SPACING = one_of("rate", "middles", "starts", "first-to-last")._replace(placeholder="NAME")
_LOADER = one_of(QWEN_VL_UTILS, QWEN2_VL, QWEN3_VL, SMOLVLM)._replace(placeholder="NAME")
_FILTERS = text("an ffmpeg filter chain", "FILTERS")
_picture, _frames = partial(setting, "Picture"), partial(setting, "Frames and cuts")
_encoding = partial(setting, "Encoding")
_h264, _mjpeg = partial(_encoding, codec="h264"), partial(_encoding, codec="mjpeg")


@dataclass(frozen=True)
class Recipe:
    """The settings that shape an output, with a value for every key.

    A new key must default to what vidprep did without it. The digest leaves defaults out, so that
    stored corpora then keep their digests.
    """

    size: int | str | None = _picture(224, _SIZE, "The short side, in pixels.")
    max_pixels: int | None = _picture(None, _PIXELS, "Limit width x height, in place of size.")
    multiple: int = _picture(2, whole(2, 512, even=True), "Round both sides to a multiple of N.")
    crop: bool = _picture(False, SWITCH, "Keep only the centre square.")
    fps: int | float | str = _frames(
        3, _RATE, "A rate; or keep every frame, timed as in the source or evenly."
    )
    min_frames: int | None = _frames(
        None, whole(1, 10_000), "Raise a short video's rate to give N frames."
    )
    max_frames: int | None = _frames(
        None, whole(1, 10**7), "Lower a long video's rate to give N frames."
    )
    gop: int = _h264(1, whole(1, 100_000), "Frames from one keyframe to the next.")
    # Below 1, x264 turns lossless, in a profile that many decoders lack.
    crf: int | float = _h264(23, number(1, 51), "H.264's quality, from 1 (best) to 51.")
    preset: str = _h264("auto", _PRESET, "x264's preset: auto, ultrafast ... veryslow.")
    fast_decode: bool = _h264(True, SWITCH, "Write larger files that decode faster.")
    keep_audio: bool = _encoding(False, SWITCH, "Keep the sound, as AAC.")
    keep_names: bool = _encoding(False, SWITCH, "Keep extensions like .avi; content is MP4.")
    square_pixels: bool = _picture(False, SWITCH, "Correct non-square pixels.")
    deinterlace: bool = _picture(False, SWITCH, "Deinterlace frames flagged as interlaced.")
    tonemap: bool = _picture(False, SWITCH, "Map HDR to SDR. Needs the ffmpeg engine.")
    vf: str | None = _picture(None, _FILTERS, "Extra filters. Needs the ffmpeg engine.")
    clock: str = _frames(
        "video", one_of("video", "player"), "Listed times count from frame 0, or as players do."
    )
    snap: int | float = _frames(
        0, number(0, 3600, "SECONDS"), "Use a keyframe that is within this time of a frame."
    )
    codec: str = _encoding("h264", one_of(*CODECS), "mjpeg is larger, and reads faster.")
    tune_for: str = _h264("psnr", one_of("psnr", "model"), "What x264 spends bits on.")
    qscale: int = _mjpeg(2, whole(1, 31), "Motion JPEG's quality, from 1 (best) to 31.")
    min_pixels: int | None = _picture(
        None, _PIXELS, "Enlarge a smaller picture to this width x height."
    )
    total_pixels: int | None = _picture(
        None, whole(4, 10**15), "The most pixels in all frames together."
    )
    spacing: str = _frames(
        "rate", _SPACING, "Where the kept frames lie: rate, middles, starts or first-to-last."
    )
    frame_multiple: int = _frames(
        1, whole(1, 1000), "Round the count of spaced frames down to a multiple."
    )
    keep_duration: bool = _frames(
        False, SWITCH, "Time first-to-last frames to last as the source does."
    )
    shape: str | None = _picture(None, _SHAPE, "An exact size; of several, the nearest in aspect.")
    fit: str = _picture("cover", one_of("cover", "pad"), "Crop to the shape, or add black bars.")
    clip_frames: int | None = _frames(
        None, whole(1, 100_000), "Cut into clips of exactly N frames."
    )
    num_frames: int | None = _frames(
        None, whole(1, 10_000), "Keep exactly N frames, in place of a rate."
    )
    loader: str | None = _frames(None, _LOADER, "Round frames and sizes as this loader does.")
    b_frames: int = _h264(0, whole(0, 16), "B-frames in a row, which Clips can skip.")

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The (width, height) pairs that the `shape` setting lists, or [] if it is unset."""
        return _shapes(self.shape or "")

    @property
    def rate(self) -> Fraction | None:
        """The `fps` setting as a fraction, or None if it says to keep every frame."""
        return None if self.fps in EVERY_FRAME else Fraction(str(self.fps))

    @property
    def has_fixed_rate(self) -> bool:
        adapts = self.min_frames or self.max_frames or self.spacing != "rate"
        return self.rate is not None and not adapts

    @property
    def holds_frames(self) -> bool:
        """Whether outputs repeat each chosen frame, so that their loader finds the true times."""
        return self.loader == SMOLVLM and self.spacing == "first-to-last"

    @property
    def clip_seconds(self) -> Fraction:
        assert self.clip_frames and self.rate
        return self.clip_frames / self.rate

    @property
    def x264_preset(self) -> str:
        if self.preset != "auto":
            return self.preset
        # ultrafast takes a sixth more bytes than veryfast at GOP 1, but twice as many otherwise.
        return "ultrafast" if self.gop == 1 else "veryfast"

    @property
    def digest(self) -> str:
        defaults = Recipe().as_dict()
        changed = {key: value for key, value in self.as_dict().items() if value != defaults[key]}
        return hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:16]

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def as_toml(self) -> str:
        settings = {"format": PROFILE_FORMAT, **keys_in_effect(self.as_dict())}
        return "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items()
        )


KEYS = declared_settings(Recipe)
CODEC_KEYS = {codec: [key for key in KEYS if KEYS[key].codec == codec] for codec in CODECS}


def keys_in_effect(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return recipe settings without None values, and without the keys that have no effect."""
    chosen = settings.get("codec", Recipe().codec)
    unused = {key for codec, keys in CODEC_KEYS.items() if codec != chosen for key in keys}
    if not settings.get("shape"):
        unused.add("fit")
    if settings.get("num_frames"):
        unused.add("fps")
    return {
        key: value for key, value in settings.items() if value is not None and key not in unused
    }


def _plain_rate(value: Any) -> int | float | str:
    """Give each rate one spelling, so that 3, 3.0 and "6/2" are the same recipe."""
    if value in EVERY_FRAME:
        return str(value)
    rate = Fraction(str(value)).limit_denominator(100_000)
    if rate.denominator == 1:
        return int(rate)
    return float(rate) if Fraction(str(float(rate))) == rate else str(rate)


def _defaults(*keys: str) -> dict[str, Any]:
    return {key: getattr(Recipe(), key) for key in keys}


def with_settings(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Return the recipe with checked changes. A new size, rate or count resets related keys."""
    if unknown := [key for key in settings if key not in KEYS]:
        raise unknown_name_error("recipe key", unknown[0], KEYS)
    changes = {key: KEYS[key].checked(key, value) for key, value in settings.items()}
    if len(sizes := [key for key in _SIZE_KEYS if key in changes]) > 1:
        raise UsageError(f"{sizes[0]} and {sizes[1]} both set the picture's size; give only one")
    if sizes:  # A new size key replaces the profile's size key, and resets the related keys.
        changes = dict.fromkeys(_SIZE_KEYS) | _defaults(*_SIZE_KEYS[sizes[0]]) | changes
    if changes.get("shape"):
        changes["shape"] = ",".join(f"{w}x{h}" for w, h in _shapes(changes["shape"]))
    if "fps" in changes and "num_frames" in changes:
        raise UsageError("fps and num_frames both say which frames to keep; give only one")
    if "num_frames" in changes:
        spacing = "middles" if recipe.spacing == "rate" else recipe.spacing
        changes = _defaults("fps", *_RATE_KEYS) | {"spacing": spacing} | changes
    elif "fps" in changes:
        changes["fps"] = _plain_rate(changes["fps"])
        if changes["fps"] in EVERY_FRAME or recipe.num_frames:
            changes = _defaults("num_frames", "spacing", "keep_duration", *_RATE_KEYS) | changes
    for key in changes.keys() & {"crf", "snap"}:
        if changes[key] == int(changes[key]):
            changes[key] = int(changes[key])
    return replace(recipe, **changes)


def stored_recipe(settings: Mapping[str, Any]) -> Recipe:
    """Return a checked Recipe from saved settings, ignoring those that are None."""
    given = {key: value for key, value in settings.items() if value is not None}
    if "num_frames" in given:
        given.pop("fps", None)
    return with_settings(Recipe(), given)


def for_its_codec(recipe: Recipe) -> Recipe:
    """Return the recipe with other codecs' keys at their defaults, so its digest ignores them."""
    return stored_recipe(keys_in_effect(recipe.as_dict()))


def check_keys_agree(recipe: Recipe, flags: Collection[str]) -> None:
    """Raise UsageError if keys conflict, or if a key that the user gave (`flags`) has no effect."""
    for codec, keys in CODEC_KEYS.items():
        if codec != recipe.codec and (stray := [key for key in keys if key in flags]):
            raise UsageError(
                f"{stray[0]} is a setting of {codec}, but the codec is {recipe.codec}, which takes "
                f"{', '.join(CODEC_KEYS[recipe.codec])}; or add {option('codec', codec)}"
            )
    if "b_frames" in flags and recipe.b_frames and recipe.gop < 3:
        raise UsageError(f"b_frames needs a GOP of 3 or more, as with {option('gop', 16)}")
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
    if recipe.num_frames and (recipe.min_frames or recipe.max_frames or recipe.frame_multiple > 1):
        raise UsageError(f"num_frames is an exact count, so it takes no {', '.join(_RATE_KEYS)}")
    if recipe.num_frames and recipe.spacing == "rate":
        raise UsageError("num_frames needs spacing middles, starts or first-to-last")
    if recipe.num_frames and recipe.loader == SMOLVLM:
        raise UsageError(f"SmolVLM's own num_frames is a limit: give it as {option('max_frames')}")
    if recipe.loader in (QWEN_VL_UTILS, QWEN2_VL) and (recipe.num_frames or 0) % 2:
        raise UsageError(f"{recipe.loader} takes frames in pairs, so num_frames must be even")
    if recipe.holds_frames and recipe.codec != "h264":
        raise UsageError("outputs for SmolVLM repeat frames, which only h264 stores in few bytes")
    if "loader" in flags and recipe.spacing == "rate" and not recipe.min_pixels:
        raise UsageError(f"loader has no effect on this recipe; start from its {option('profile')}")
    if recipe.spacing == "rate" and (recipe.frame_multiple > 1 or recipe.keep_duration):
        raise UsageError("frame_multiple and keep_duration need a spacing such as first-to-last")
    if recipe.spacing != "rate" and (recipe.rate is None or recipe.snap):
        counted_by = "num_frames" if recipe.num_frames else f"spacing {recipe.spacing}"
        raise UsageError(
            f"{counted_by} picks exact frames, so it takes no snap, and no fps that keeps them all"
        )
    if (recipe.min_pixels or recipe.total_pixels) and not recipe.max_pixels:
        raise UsageError("min_pixels and total_pixels go with max_pixels, and not with size")
    if recipe.min_pixels and recipe.max_pixels and recipe.min_pixels > recipe.max_pixels:
        raise UsageError(
            f"min_pixels ({recipe.min_pixels}) is above max_pixels ({recipe.max_pixels})"
        )
    if recipe.shape and (recipe.crop or recipe.multiple != 2):
        raise UsageError("shape is an exact size, so it takes neither crop nor multiple; see fit")
    if not recipe.shape and ("fit" in flags or recipe.fit != "cover"):
        raise UsageError(f"fit says how a picture gets its shape: add {option('shape')}")
    if recipe.clip_frames and not recipe.has_fixed_rate:
        raise UsageError(f"clip_frames needs {FIXED_RATE}")
    side = recipe.size if isinstance(recipe.size, int) else MAX_SIDE
    if recipe.multiple**2 > (recipe.max_pixels or side**2):
        raise UsageError(f"multiple ({recipe.multiple}) is too large for that size or max_pixels")
