"""The manifest's records, and the escaping of names that are not UTF-8."""

import os
from typing import Any, TypeAlias
from urllib.parse import unquote_to_bytes

import msgspec

Span: TypeAlias = tuple[float, float]
Transform: TypeAlias = dict[str, Any]

OK = "ok"
FAILED = "failed"
# Only in journals: it takes a key out of the manifest, such as a chunk that no longer exists.
RETIRED = "retired"
DAMAGE_WARNINGS = frozenset({"truncated", "decode-errors"})


class VideoInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """A video before or after compression. Only an output has `sha256`."""

    codec: str
    width: int
    height: int
    fps: float
    frames: int
    duration: float
    bytes: int
    sha256: str | None = None


class Failure(msgspec.Struct, frozen=True):
    """Why a video has no output."""

    kind: str
    message: str


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """One line of the manifest. docs/manifest.md describes each field."""

    source: str
    output: str | None = None
    status: str
    span: Span | None = None
    escaped: bool = False
    recipe: str = ""
    source_mtime: float | None = None
    source_crc: int | None = None
    written: float = 0.0
    cpu_seconds: float | None = None
    strict: bool = False
    transforms: list[Transform] = []
    before: VideoInfo | None = None
    after: VideoInfo | None = None
    source_frames: list[int] | None = None
    warnings: list[str] = []
    error: Failure | None = None
    reserved: str | None = None

    @property
    def source_name(self) -> str:
        """`source` as the file system spells it."""
        return unescape(self.source) if self.escaped else self.source

    @property
    def output_name(self) -> str | None:
        """`output` as the file system spells it."""
        return unescape(self.output) if self.escaped and self.output else self.output


def new_record(
    source: str, *, output: str | None = None, reserved: str | None = None, **fields: Any
) -> Record:
    """A record for names as the file system spells them."""
    if is_utf8(source):
        return Record(source=source, output=output, reserved=reserved, **fields)
    output, reserved = output and escape(output), reserved and escape(reserved)
    return Record(source=escape(source), output=output, reserved=reserved, escaped=True, **fields)


def failure(kind: str, message: str) -> Failure:
    return Failure(kind, printable(message))


def is_utf8(name: str) -> bool:
    return name.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in name)


def escape(name: str) -> str:
    return "".join(
        f"%{ord(letter) & 0xFF:02X}" if letter == "%" or not is_utf8(letter) else letter
        for letter in name
    )


def unescape(name: str) -> str:
    return os.fsdecode(unquote_to_bytes(name))


def printable(text: str) -> str:
    """Text with control characters and stray bytes spelled out, so it is safe on a terminal."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() else ascii(letter)[1:-1].replace("\\udc", "\\x")
        for letter in text
    )
