"""Parsing and formatting of file names, sizes, times and counts."""

import os
import re
from urllib.parse import unquote_to_bytes

from vidprep.errors import UsageError
from vidprep.urls import without_secrets

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?)")
_MAX_SECONDS = 10**9


def is_utf8(name: str) -> bool:
    return name.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in name)


def name_bytes(name: str) -> bytes:
    """Return the bytes of a file's name. Names are UTF-8 whatever the locale."""
    return name.encode("utf-8", "surrogateescape")


def name_of_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def path_of_name(name: str) -> str:
    """Convert a UTF-8 name to a path in the locale's file system encoding."""
    return name if name.isascii() or "://" in name else os.fsdecode(name_bytes(name))


def name_of_path(path: str) -> str:
    return path if path.isascii() or "://" in path else name_of_bytes(os.fsencode(path))


def escape(name: str) -> str:
    """Percent-escape `%` and any non-UTF-8 bytes in a file name, so that JSON can hold it."""
    return "".join(
        f"%{ord(letter) & 0xFF:02X}" if letter == "%" or not is_utf8(letter) else letter
        for letter in name
    )


def unescape(name: str) -> str:
    return name_of_bytes(unquote_to_bytes(name))


def printable(text: str) -> str:
    """Return text that is safe to show: no secrets of URLs, control characters or stray bytes."""
    if (text := without_secrets(text)).isprintable():
        return text
    return "".join(
        letter if letter.isprintable() else ascii(letter)[1:-1].replace("\\udc", "\\x")
        for letter in text
    )


def escape_if_needed(name: str) -> str:
    return name if is_utf8(name) else escape(name)


def allowed_failures(max_failures: int | str, total: int) -> float:
    """Return how many failures are allowed, given a count or a percentage ("2%") of `total`."""
    match = re.fullmatch(r"(\d{1,15})|(\d+(?:\.\d+)?)%", str(max_failures).strip())
    if not match or float(match[2] or 0) > 100:
        raise UsageError(
            f"max_failures must be a count or a percentage such as 2%, not {max_failures!r}"
        )
    return int(match[1]) if match[1] else float(match[2]) * total / 100 + 1e-9


def parse_bytes(value: float | str, setting: str) -> int:
    """Parse a size into bytes. `8GB` is decimal; `8GiB` and `8G` (as in Slurm) are binary."""
    text = str(value).strip()
    match = _SIZE.fullmatch(text)
    if not match or not float(match[1]):
        raise UsageError(f"{setting} must be a size such as 500MB or 8GiB, not {value!r}")
    base = 1000 if text[-1] in "bB" and not match[3] else 1024
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * base**power)


def parse_seconds(value: object) -> float | None:
    """Parse a number, `MM:SS` or `HH:MM:SS.mmm` into seconds; None if invalid or negative."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) if 0 <= value < _MAX_SECONDS else None
    match = _CLOCK.fullmatch(str(value).strip())
    # A bare 1,500 may be a thousand and a half or one and a half.
    if not match or re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[0]):
        return None
    hours, minutes, seconds = (float(part.replace(",", ".") or 0) for part in match.groups(""))
    total = hours * 3600 + minutes * 60 + seconds
    return round(total, 6) if total < _MAX_SECONDS else None


def show_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def show_seconds(seconds: float) -> str:
    for limit, length, unit in ((120, 1, "s"), (7200, 60, "min"), (172800, 3600, "h")):
        if seconds < limit:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds / 86400:.1f} days"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
