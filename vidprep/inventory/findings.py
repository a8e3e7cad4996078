"""What `scan` has learned of each source, and the settings that this depends on."""

import ast
import hashlib

import msgspec

from vidprep.manifest.records import Failure
from vidprep.manifest.versions import Version, compare, found_version
from vidprep.media.description import Span, VideoInfo
from vidprep.recipe import Recipe
from vidprep.sources.frame_numbers import FrameCounting
from vidprep.sources.source import Source
from vidprep.text import unescape

CONTENT_FLAGS = ("black", "static", "letterboxed")
DETECTORS = ("adaptive", "content", "hash", "histogram", "threshold")


class ScanSettings(msgspec.Struct, frozen=True):
    """The settings of a scan that its findings depend on."""

    recipe: Recipe
    content: bool
    detector: str | None
    """The shot detector's name and PySceneDetect's version, such as "hash 0.7.2"; or None."""
    counting: FrameCounting | None = None
    """How the list counts frames, if its spans are in frames."""

    def digest(self, *more: object) -> str:
        settings = self.recipe.digest, self.content, self.detector, *more
        if self.counting:  # Only if set, so that findings saved for other lists stay valid.
            settings += (self.counting,)
        return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]


class Part(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The part of a video that one row of `scan`'s table describes: all, a segment or a shot."""

    span: Span | None = None
    frames: int | None = None
    duration: float | None = None
    error: Failure | None = None
    warnings: list[str] = []
    flags: list[str] | None = None
    """Which of black, static and letterboxed apply, or None if the frames were not looked at."""
    outputs: int = 0
    output_pixels: int = 0
    """Predicted pixels (frames x width x height) of the outputs if this part were compressed."""


class Finding(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What `scan` has learned of one source. If unreadable, `video` is None and `parts` say why."""

    source: str
    """The source's name, always percent-escaped."""
    version: str = ""
    """The source's size, mtime and checksum as one string, which changes when the source does."""
    request: str = ""
    """Digest of the scan's settings and the source's spans, to tell whether a rerun can skip it."""
    bytes: int | None = None
    parts: list[Part]
    video: VideoInfo | None = None
    keyframe_seconds: float | None = None
    audio: str | None = None
    detector: str | None = None
    detail: float = 0.0
    """Mean keyframe bytes per pixel, as a measure of how hard the video is to compress."""
    fingerprint: str | None = None
    """A hash of the coded pictures, which is the same in any container."""
    thumbnails: str | None = None
    """A few tiny frames in base64, for finding the same video in another encoding or size."""

    @property
    def name(self) -> str:
        return unescape(self.source)


def version_of(source: Source) -> str:
    return f"{source.size} {source.mtime} {source.crc} {source.archive_mtime}"


def is_current(finding: Finding, source: Source) -> bool:
    facts = map(ast.literal_eval, finding.version.split())
    return compare(Version(*facts), found_version(source)) == "same"


decode_finding = msgspec.json.Decoder(Finding).decode
