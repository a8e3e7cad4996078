"""These functions make any file name safe to store or to print."""

import os
from urllib.parse import unquote_to_bytes


class ListPath(str):
    """The path of a list, whatever its extension, as `--list` gives it.

    It is here so that the CLI can make one without importing the readers of lists.
    """


def is_utf8(name: str) -> bool:
    return name.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in name)


def escape(name: str) -> str:
    """Percent-escape the bytes of a name that are not UTF-8, so that JSON can hold it."""
    return "".join(
        f"%{ord(letter) & 0xFF:02X}" if letter == "%" or not is_utf8(letter) else letter
        for letter in name
    )


def unescape(name: str) -> str:
    return os.fsdecode(unquote_to_bytes(name))


def printable(text: str) -> str:
    """Spell out control characters and stray bytes, so that the text is safe on a terminal."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() else ascii(letter)[1:-1].replace("\\udc", "\\x")
        for letter in text
    )


def escape_if_needed(name: str) -> str:
    return name if is_utf8(name) else escape(name)
