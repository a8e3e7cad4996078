"""Archives that are published in numbered parts, which are read in place as one file."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from string import ascii_lowercase
from typing import BinaryIO, NamedTuple

from vidprep.sources.compressed import COMPRESSION_ERRORS, decompressed
from vidprep.sources.file_types import (
    ARCHIVE_ENDING,
    COMPRESSED_TARS,
    START_BYTES,
    TARS,
    archive_kind,
    archive_kind_by_start,
    is_video,
)
from vidprep.storage.ranges import ranged_file
from vidprep.storage.store import Stat, Store

_PART = re.compile(
    r"(?P<stem>[^.].*?)(?P<mark>[._-](?:part[._-]?)?|\.z)(?P<number>\d{1,6}|(?-i:aa?[a-z]|[a-z]{2}))"
    rf"(?P<ending>{ARCHIVE_ENDING})?",
    re.IGNORECASE,
)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")
_PARTS_TO_SNIFF = 6
_TAR_BLOCK = 512
_KINDS = (*TARS, "zip")
_UNFINISHED = ("blank", "text")


class PartName(NamedTuple):
    """The name of a numbered file in its pieces, such as `x`, `_part`, `00` and `.tar`."""

    stem: str
    mark: str
    number: str
    ending: str

    def __str__(self) -> str:
        return "".join(self)

    @property
    def ordinal(self) -> int:
        if self.number.isdecimal():
            return int(self.number)
        letters = enumerate(reversed(self.number))
        return sum(ascii_lowercase.index(letter) * 26**place for place, letter in letters)

    def moved(self, steps: int) -> "PartName":
        """Return the name of the part that is `steps` places further on."""
        at, width = self.ordinal + steps, len(self.number)
        letters = (ascii_lowercase[at // 26**place % 26] for place in reversed(range(width)))
        number = f"{at:0{width}}" if self.number.isdecimal() else "".join(letters)
        return self._replace(number=number)


def part_name(name: str) -> PartName | None:
    """Take apart a file's name if it may be that of an archive's part, and else return None."""
    if is_video(name) or not (found := _PART.fullmatch(name)):
        return None
    part = PartName(*found.groups(""))
    says_part = "part" in part.mark.lower()
    if part.ending or archive_kind(name):
        return part if says_part and archive_kind(name) != "parquet" else None
    if says_part or archive_kind(part.stem):
        return part
    is_an_extension = part.mark == "." and not part.number.isdecimal()
    is_bare = not re.search(r"\.[a-zA-Z]", part.stem) or part.mark.lower() == ".z"
    return part if is_bare and len(part.number) > 1 and not is_an_extension else None


class Split(NamedTuple):
    """A set of numbered files in one folder, which together are one archive."""

    name: str
    """The name that the joined archive would have. It lacks an ending if its kind is unknown."""
    parts: Sequence[str]
    """The files from the first up to any gap, which are all that can be read."""
    missing: str
    """The first absent or unusable part. For a complete set, the name after its last part."""
    has_gap: bool = False


def _read(folder: Store, name: PartName, start: int) -> bytes:
    """Return 512 bytes of a file, from its end if `start` is negative, or nothing on an error."""
    with suppress(OSError), folder.open(str(name), START_BYTES) as file:
        file.seek(max(0, file.seek(0, 2) + start) if start < 0 else start)
        return file.read(START_BYTES)
    return b""


def _tar_goes_on(folder: Store, name: PartName) -> bool:
    """Tell whether a file ends like a tar that was cut at a block boundary, before its end."""
    stat = folder.stat(str(name))
    return bool(stat and not stat.size % _TAR_BLOCK and any(_read(folder, name, -_TAR_BLOCK)))


def _kind(folder: Store, name: PartName) -> str | None:
    """Return the kind of archive that a file begins as, or "text", "blank" (zeros) or None."""
    start = _read(folder, name, 0)
    if not start.strip(b"\0"):
        return "blank"
    kind = archive_kind_by_start(start)
    if kind in COMPRESSED_TARS and not archive_kind(name.stem + name.ending):
        with suppress(OSError, EOFError, *COMPRESSION_ERRORS), folder.open(str(name)) as file:
            return kind if archive_kind_by_start(decompressed(file).read(START_BYTES)) else "text"
    return kind or (None if _CONTROL.search(start + _read(folder, name, -START_BYTES)) else "text")


def _are_whole(folder: Store, names: list[PartName], kinds: list[str | None]) -> bool:
    """Tell whether numbered files that begin as these `kinds` are each an archive by itself."""
    # Each part of `x.tar.00` may begin as a tar does, if it was cut just before a member.
    says_parts = archive_kind(names[0].stem)
    votes = [
        kind in _KINDS and not (says_parts and kind == "tar" and _tar_goes_on(folder, previous))
        for previous, kind in zip(names, kinds[1:], strict=False)
        if kind not in _UNFINISHED
    ]
    if votes:
        return 2 * sum(votes) >= len(votes)
    if names[0].ordinal > 1 or kinds[0] not in _KINDS:
        return kinds[0] in _KINDS
    is_cut = kinds[0] == "tar" and any(_read(folder, names[0], -_TAR_BLOCK))
    return bool(names[0].ending) and not is_cut


def _follows(before: PartName, after: PartName) -> bool:
    # With more than 90 parts, GNU split counts on from 9000.
    return after.ordinal == before.ordinal + 1 or (before.number, after.number) == ("89", "9000")


def _splits_of(folder: Store, names: list[PartName]) -> Iterator[tuple[PartName, Split]]:
    """Yield each of one set's sorted files with the archive that it belongs to, if to any."""
    first = names[0]
    if first.mark.lower() == ".z":  # `zip -s` names the last part like the whole archive.
        last = first.stem + (".zip" if first.mark.islower() else ".ZIP")
        yield from ((name, Split(last, (), last, has_gap=True)) for name in names)
        return
    kinds = [_kind(folder, name) for name in names[:_PARTS_TO_SNIFF]]
    whole, has_start = first.stem + first.ending, kinds[0] in _KINDS
    if _are_whole(folder, names, kinds):
        kind = archive_kind(whole) or next(kind for kind in kinds if kind in _KINDS)
        for name in () if first.ending else names:
            yield name, Split(f"{name}.{kind}", [str(name)], "")
        return
    if has_start and not archive_kind(whole):
        whole += f".{kinds[0]}"
    if not archive_kind(whole) and None not in kinds:  # They are text, compressed or not.
        return
    if not has_start or first.ordinal > 1:
        is_first = not first.ordinal or kinds[0] in _UNFINISHED
        split = Split(whole, (), str(first if is_first else first.moved(-1)), has_gap=True)
    elif first.ending and None not in kinds:  # It may be a part, or a whole shard that is cut off.
        split = Split(whole, (), f"{first} or {first.moved(1)}", has_gap=True)
    else:
        there = [name for name in names if (folder.stat(str(name)) or Stat(0, 0)).size]
        gaps = (at for at, pair in enumerate(pairwise(there), 1) if not _follows(*pair))
        run = there[: next(gaps, len(there))]
        split = Split(whole, [*map(str, run)], str(run[-1].moved(1)), len(run) < len(names))
    yield from ((name, split) for name in names)


def find_splits(folder: Store, parts: Iterable[PartName]) -> dict[str, Split]:
    """Return the split archive that each of a folder's numbered files belongs to, if to any."""
    sets: dict[PartName, list[PartName]] = {}
    for part in sorted(parts, key=lambda part: part.ordinal):
        counted_in = "0" if part.number.isdecimal() else "a" * len(part.number)
        names = sets.setdefault(part._replace(number=counted_in), [])
        # Letters that lie far from the rest are an extension, as in `x.tar.sh`.
        if counted_in == "0" or part.ordinal < (names[-1].ordinal if names else 0) + 26:
            names.append(part)
    found = (pair for names in sets.values() if names for pair in _splits_of(folder, names))
    return {str(name): split for name, split in found}


class Joined:
    """Several files in a folder, to be read as if they were one."""

    def __init__(self, folder: Store, names: Sequence[str]) -> None:
        self._folder, self._names, sizes = folder, names, []
        for name in names:
            if (stat := folder.stat(name)) is None:
                raise OSError(f"its part {name} is missing")
            sizes.append(stat.size)
        self.starts = [0, *accumulate(sizes)]
        """The offset of each file's first byte and, last, the size of them all."""

    def open(self, tail: bytes = b"") -> BinaryIO:
        """Return the files as one, with `tail` after them."""
        size = self.starts[-1]

        def read_range(start: int, end: int) -> bytes:
            if start >= size:
                return tail[start - size : end - size]
            at = bisect_right(self.starts, start) - 1
            first, stop = self.starts[at : at + 2]
            return self._folder.read_range(self._names[at], start - first, min(end, stop) - first)

        return ranged_file(read_range, size + len(tail))
