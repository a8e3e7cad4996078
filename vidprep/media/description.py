"""Types that describe a video and its transforms, and that can be imported without PyAV."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypeAlias, TypedDict, cast

import msgspec

Span: TypeAlias = tuple[float, float]
"""A start and an end in source seconds. The end is excluded."""

DAMAGE_WARNINGS = frozenset({"truncated", "decode-errors"})


class VideoInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """The codec, size, rate and length of a source or an output. Only an output has `sha256`."""

    codec: str
    width: int
    height: int
    fps: float
    frames: int
    duration: float
    bytes: int
    sha256: str | None = None


SIGNATURE = "vidprep"
"""The handler name of every output's track, which marks a file as written by vidprep."""


def has_gaps(frames: int, mean_rate: float, rate: float) -> bool:
    """Tell whether `rate` drifts from `mean_rate` by more than one frame over `frames` frames."""
    return abs(rate / mean_rate - 1) * frames > 1


def has_signature(start: bytes) -> bool:
    """Tell whether a file's first bytes hold the handler name that marks vidprep's outputs."""
    return f"{SIGNATURE}\0".encode() in start


class Clip(TypedDict):
    op: Literal["clip"]
    segment: list[float] | None


class Trim(TypedDict):
    op: Literal["trim"]
    start: float
    end: float


class Rate(TypedDict):
    op: Literal["fps", "retime"]
    fps: float
    adapted: NotRequired[str]
    spacing: NotRequired[str]


class Images(TypedDict):
    op: Literal["images"]
    rate: float
    first: float


class Snap(TypedDict):
    op: Literal["snap"]
    frames: int
    largest_offset: float


class Resize(TypedDict):
    op: Literal["crop", "scale", "pad"]
    width: int
    height: int
    x: NotRequired[int]
    y: NotRequired[int]


class Rotate(TypedDict):
    op: Literal["rotate"]
    clockwise: int


class Encode(TypedDict):
    op: Literal["encode", "audio"]
    codec: str
    gop: NotRequired[int]
    crf: NotRequired[float]
    preset: NotRequired[str]
    fast_decode: NotRequired[bool]
    tune_for: NotRequired[str]
    b_frames: NotRequired[int]
    qscale: NotRequired[int]


# A change to the pixels. It needs this syntax because `from` is a Python keyword.
Convert = TypedDict("Convert", {
    "op": Literal["deinterlace", "mirror", "square_pixels", "tonemap", "colour", "format", "vf"],
    "from": NotRequired[str], "to": NotRequired[str], "pixel_aspect": NotRequired[str],
    "matrix": NotRequired[str], "range": NotRequired[str], "filters": NotRequired[str],
})  # fmt: skip

if TYPE_CHECKING:
    Transform: TypeAlias = Clip | Trim | Rate | Images | Snap | Resize | Rotate | Convert | Encode
else:  # Decoding must keep the operations and the fields that later releases add.
    Transform = dict[str, Any]


class Steps(TypedDict, total=False):
    """An output's transforms by their `op`. Only those that other code reads are typed."""

    clip: Clip
    trim: Trim
    fps: Rate
    retime: Rate
    snap: Snap
    images: Images
    encode: Encode


def by_operation(transforms: Iterable[Transform]) -> Steps:
    return cast(Steps, {step["op"]: step for step in transforms})
