"""These types describe a video and what was done to it. They do not import PyAV."""

from typing import Any, TypeAlias

import msgspec

Span: TypeAlias = tuple[float, float]
"""A Span is a start and an end in source seconds. The end is excluded."""
Transform: TypeAlias = dict[str, Any]

DAMAGE_WARNINGS = frozenset({"truncated", "decode-errors"})


class VideoInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """A VideoInfo describes a source or an output. Only an output has `sha256`."""

    codec: str
    width: int
    height: int
    fps: float
    frames: int
    duration: float
    bytes: int
    sha256: str | None = None


SIGNATURE = "vidprep"
"""Every output has this as its track's handler name, near the start of the file."""


def has_signature(start: bytes) -> bool:
    """Tell whether an output of vidprep begins within these bytes."""
    return f"{SIGNATURE}\0".encode() in start
