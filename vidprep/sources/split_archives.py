"""Archives that are published in numbered parts, which are read in place as one file."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from string import ascii_lowercase
from typing import BinaryIO, NamedTuple

from vidprep.sources.file_types import (
    ARCHIVE_ENDING,
    START_BYTES,
    archive_kind,
    archive_kind_by_start,
    is_video,
)
from vidprep.storage.ranges import ranged_file
from vidprep.storage.store import Store

_PART = re.compile(
    r"(?P<stem>[^.].*?)(?P<mark>[._-](?:part[._-]?)?|\.z)(?P<number>\d{1,6}|(?-i:aa?[a-z]|[a-z]{2}))"
    rf"(?P<ending>{ARCHIVE_ENDING})?",
    re.IGNORECASE,
)
_PARTS_TO_SNIFF = 6
_TAR_BLOCK = 512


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
        """Return the name of the part that is so many places further on."""
        at, width = self.ordinal + steps, len(self.number)
        letters = (ascii_lowercase[at // 26**place % 26] for place in reversed(range(width)))
        return self._replace(
            number=f"{at:0{width}}" if self.number.isdecimal() else "".join(letters)
        )


def part_name(name: str) -> PartName | None:
    """Take apart a file's name if it may be that of an archive's part, and else return None."""
    if is_video(name) or not (found := _PART.fullmatch(name)):
        return None
    part = PartName(*found.groups(""))
    says_part = "part" in part.mark.lower()
    if part.ending or archive_kind(name):
        return part if says_part else None
    if says_part or archive_kind(part.stem):
        return part
    is_an_extension = part.mark == "." and not part.number.isdecimal()
    is_bare = "." not in part.stem or part.mark.lower() == ".z"
    return part if is_bare and len(part.number) > 1 and not is_an_extension else None


class Split(NamedTuple):
    """A set of numbered files in one folder, which together are one archive."""

    name: str
    """The name that the joined archive would have. It lacks an ending if its kind is unknown."""
    parts: Sequence[str]
    """The files from the first up to any gap, which are all that can be read."""
    missing: str
    """The first part that is not there, which after a whole archive never was."""
    has_gap: bool = False


def _read(folder: Store, name: PartName, start: int) -> bytes:
    """Return 512 bytes of a file, from its end if `start` is negative, or nothing on an error."""
    with suppress(OSError), folder.open(str(name), START_BYTES) as file:
        file.seek(start, 2 if start < 0 else 0)
        return file.read(START_BYTES)
    return b""


def _tar_goes_on(folder: Store, name: PartName) -> bool:
    """Tell whether a file ends as a tar does that was cut between two blocks before its end."""
    stat = folder.stat(str(name))
    return bool(stat and not stat.size % _TAR_BLOCK and any(_read(folder, name, -_TAR_BLOCK)))


def _are_whole(folder: Store, names: list[PartName], kinds: list[str | None]) -> bool:
    """Tell whether numbered files that begin as these `kinds` are each an archive by itself."""
    if len(names) == 1:
        is_first = names[0].ordinal <= 1
        is_cut = is_first and kinds[0] == "tar" and any(_read(folder, names[0], -_TAR_BLOCK))
        return bool(kinds[0] and not is_first) or bool(names[0].ending and not is_cut)
    # A tar may be cut just before a member, and so each of its parts may begin as a tar does.
    starts = [
        kind and not (kind == "tar" and _tar_goes_on(folder, previous))
        for previous, kind in zip(names, kinds[1:], strict=False)
    ]
    return 2 * sum(map(bool, starts)) >= len(starts)


def _follows(before: PartName, after: PartName) -> bool:
    # With more than 90 parts, GNU split counts on from 9000.
    return after.ordinal == before.ordinal + 1 or (before.number, after.number) == ("89", "9000")


def _splits_of(folder: Store, names: list[PartName]) -> Iterator[tuple[PartName, Split]]:
    """Yield each of one set's sorted files with the archive that it belongs to, if to any."""
    first = names[0]
    if first.mark.lower() == ".z":  # The last part of these has the archive's own name.
        last = first.stem + (".zip" if first.mark.islower() else ".ZIP")
        yield from ((name, Split(last, (), last, has_gap=True)) for name in names)
        return
    kinds = [archive_kind_by_start(_read(folder, name, 0)) for name in names[:_PARTS_TO_SNIFF]]
    whole = first.stem + first.ending
    if _are_whole(folder, names, kinds):
        kind = archive_kind(whole) or next(filter(None, kinds))
        for name in () if first.ending else names:
            yield name, Split(f"{name}.{kind}", [str(name)], "")
        return
    if kinds[0] and not archive_kind(whole):
        whole += f".{kinds[0]}"
    if first.ordinal > (1 if kinds[0] else 0):
        split = Split(whole, (), str(first.moved(-1)), has_gap=True)
    elif archive_kind(whole):
        gaps = (at for at, pair in enumerate(pairwise(names), 1) if not _follows(*pair))
        run = names[: next(gaps, len(names))]
        split = Split(whole, [*map(str, run)], str(run[-1].moved(1)), len(run) < len(names))
    else:
        return
    yield from ((name, split) for name in names)


def find_splits(folder: Store, files: Iterable[str]) -> dict[str, Split]:
    """Return the split archive that each part among a folder's files belongs to."""
    sets: dict[PartName, list[PartName]] = {}
    for part in filter(None, map(part_name, files)):
        counted_in = "0" if part.number.isdecimal() else "a" * len(part.number)
        sets.setdefault(part._replace(number=counted_in), []).append(part)
    found: dict[str, Split] = {}
    for names in sets.values():
        names.sort(key=lambda name: name.ordinal)
        if names[0].number.isdecimal() or names[0].number[0] == "a":  # Or it is like `x.tar.sh`.
            found |= {str(name): split for name, split in _splits_of(folder, names)}
    return found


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
