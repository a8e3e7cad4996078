"""The proof of a list's reading: which of the names in it belong to real videos."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from vidprep.lists.matching import Matcher, Readings, folder_within, normalise_path
from vidprep.text import name_bytes, name_of_bytes

_BATCH = 10_000
K = TypeVar("K")
Found = Sequence[str | None]
"""The video that each row names under one reading of a list, or None where it names none."""


class Videos(NamedTuple):
    """The videos that a list may name: those in SRC, or those that a corpus has recorded."""

    root: str
    names: Callable[[], Iterable[str]]
    """A function that yields their paths from `root`. It may walk all of SRC, so it is slow."""
    out: str | None = None
    """The compressed corpus, in which a copy of the list may lie."""


def _last_part(path: str) -> str:
    return normalise_path(path).rpartition("/")[2]


class Evidence:
    """A lookup of the videos that the names in the list `file` mean. It remembers its answers."""

    def __init__(self, videos: Videos, file: str, prefix: str | None) -> None:
        self._videos, self._prefix, self.root = videos, prefix, videos.root
        self._batches: list[bytes] | None = None
        self._folder = folder_within(file, *filter(None, (videos.out, videos.root)))
        self._answers: dict[Readings, str | None] = {}

    def new_matcher(self, listed: Iterable[Readings], root: str | None = None) -> Matcher[K]:
        """Return an empty Matcher for names from the list, under `root` or else the source root."""
        return Matcher(listed, root or self._videos.root, folder=self._folder, prefix=self._prefix)

    def _all_videos(self) -> Iterator[str]:
        """Yield each video's path. Finding them is slow, so they are kept, in little memory."""
        if self._batches is None:
            names, self._batches = iter(self._videos.names()), []
            while batch := list(islice(names, _BATCH)):
                self._batches.append(zlib.compress(name_bytes("\0".join(batch)), 1))
        for packed in self._batches:
            yield from name_of_bytes(zlib.decompress(packed)).split("\0")

    def find(self, options: Mapping[K, Sequence[Readings]]) -> dict[K, Found]:
        """Look up each option's names, all in one pass over the videos."""
        new = {name for names in options.values() for name in names if name} - self._answers.keys()
        if new:
            matcher: Matcher[None] = self.new_matcher(new)
            ends = {_last_part(reading) for readings in new for reading in readings}
            for video in self._all_videos():
                if (end := _last_part(video)) in ends or end.rpartition(".")[0] in ends:
                    matcher.offer(video, None)
            for name in new:
                match = matcher.match(name)
                self._answers[name] = min(match.sources) if match else None
        return {key: [self._answers.get(name) for name in names] for key, names in options.items()}


def count_found(found: Found) -> int:
    return len(found) - found.count(None)


def _is_rival(other: Found, own: Found) -> bool:
    """Tell whether another reading finds too many videos that this one does not to be chance."""
    differing = [video for video, ours in zip(other, own, strict=True) if video and video != ours]
    # A column of small numbers may fit in every row, but it names few different videos.
    return 2 * len(differing) >= count_found(own) or len({*differing}) > len({*own} - {None})


def fitting_readings(found: Mapping[K, Found]) -> list[K]:
    """Return the one reading that the names prove, or else all that fit, which may be none.

    Of readings that name the same videos, the first is taken.
    """
    fitting = [key for key in found if any(found[key])]
    for key in fitting:
        if not any(_is_rival(found[other], found[key]) for other in fitting):
            return [key]
    return fitting


def are_exceptions(odd: int, usual: int) -> bool:
    """Tell whether `odd` rows are few enough, beside `usual` ones, to be faults and not a rule."""
    return odd <= usual and odd <= max(1, usual // 10)
