"""A Finding is what `scan` has learned of one source, under the settings of a Request."""

import hashlib

import msgspec

from vidprep.manifest.records import Failure
from vidprep.media.description import Span, VideoInfo
from vidprep.recipe import Recipe
from vidprep.sources.source import Source
from vidprep.text import unescape

CONTENT_FLAGS = ("black", "static", "letterboxed")
DETECTORS = ("adaptive", "content", "hash", "histogram", "threshold")


class Request(msgspec.Struct, frozen=True):
    """A Request holds the settings of a scan that its findings depend on."""

    recipe: Recipe
    content: bool
    detector: str | None
    """This one of PySceneDetect's detectors finds the shots. With None, they are not looked for."""

    def digest(self, *more: object) -> str:
        settings = self.recipe.digest, self.content, self.detector, *more
        return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]


class Part(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A Part is one row's share of a video: all of it, a listed segment or a shot."""

    span: Span | None = None
    frames: int | None = None
    duration: float | None = None
    error: Failure | None = None
    warnings: list[str] = []
    flags: list[str] | None = None
    """These are among CONTENT_FLAGS. It is None unless the content was looked at."""
    outputs: int = 0
    output_pixels: int = 0
    """The recipe would give so many pixels, over all frames of all its outputs."""


class Finding(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A Finding has no `video` if the source cannot be read. Its parts then say why."""

    source: str
    """The name is always percent-escaped."""
    version: str = ""
    """This changes whenever the source does."""
    request: str = ""
    bytes: int | None = None
    parts: list[Part]
    video: VideoInfo | None = None
    keyframe_seconds: float | None = None
    audio: str | None = None
    detector: str | None = None
    detail: float = 0.0
    """Its keyframes have so many bytes for each pixel, which tells how well it compresses."""
    fingerprint: str | None = None
    """This hash of the coded pictures is the same in any container."""
    thumbnails: str | None = None
    """These tiny frames, in base64, are alike in any encoding or size of the video."""

    @property
    def name(self) -> str:
        return unescape(self.source)


def version_of(source: Source) -> str:
    return f"{source.size} {source.mtime} {source.crc} {source.archive_mtime}"


decode_finding = msgspec.json.Decoder(Finding).decode
