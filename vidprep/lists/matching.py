"""This module finds the source that a name in a list means."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from vidprep.sources.file_types import is_video, without_extension

T = TypeVar("T")
Readings = tuple[str, ...]


def normalise_path(name: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(name.replace("\\", "/")))


class Match(NamedTuple, Generic[T]):
    """A Match holds the sources that fit one listed name best."""

    reading: str
    lacks_extension: bool
    is_rooted: bool
    """The reading begins with the source root, or with its name."""
    sources: dict[str, T]
    """If there is more than one, the name is ambiguous."""


class Matcher(Generic[T]):
    """A Matcher takes the listed names, is then offered each source, and keeps the closest.

    A name is a path from the source root, with or without the root in front, or else the end of
    such a path. Its extension may be missing.
    """

    def __init__(self, listed: Iterable[Readings], root: str) -> None:
        self._roots = {normalise_path(root), normalise_path(os.path.realpath(root))}
        self._root_name = f"/{posixpath.basename(normalise_path(root))}/"
        self._wanted: dict[str, list[tuple[Readings, int, bool]]] = {}
        self._best: dict[Readings, tuple[tuple[int, bool, int], Match[T]]] = {}
        for readings in listed:
            for at, reading in enumerate(readings):
                for form, is_rooted in self._forms(normalise_path(reading)):
                    self._wanted.setdefault(form, []).append((readings, at, is_rooted))

    def _forms(self, name: str) -> list[tuple[str, bool]]:
        """Return the paths that a name may mean. A leading `/` anchors one at the source root."""
        for root in self._roots:
            if name.startswith(root + "/"):
                return [(name.removeprefix(root), True)]
        forms = [] if name.startswith("/") else [(name, False)]
        _, found, below = f"/{name}".partition(self._root_name)
        return [*forms, (f"/{below}", True)] if found else forms

    def lists_exactly(self, name: str) -> bool:
        name = normalise_path(name)
        return name in self._wanted or f"/{name}" in self._wanted

    def offer(self, name: str, source: T) -> list[Readings]:
        """Match a source, and return the listed names that mean it whatever is offered later."""
        path = normalise_path(name)
        certain = []
        variants = [(path, False), *([(without_extension(path), True)] if is_video(path) else [])]
        for variant, lacks_extension in variants:
            parts = variant.split("/")
            tails = [("/".join(parts[start:]), 2) for start in range(1, len(parts))]
            for form, distance in [(variant, 0), (f"/{variant}", 1), *tails]:
                for readings, at, is_rooted in self._wanted.get(form, ()):
                    rank = (at, lacks_extension, distance)
                    best = self._best.get(readings)
                    if best is None or rank < best[0]:
                        best = rank, Match(readings[at], lacks_extension, is_rooted, {})
                        self._best[readings] = best
                    if rank == best[0]:
                        best[1].sources[name] = source
                    if rank == (0, False, 0):
                        certain.append(readings)
        return certain

    def match(self, readings: Readings) -> Match[T] | None:
        best = self._best.get(readings)
        return best and best[1]


def describe_ambiguity(match: Match[T]) -> str:
    return f"it could mean {' or '.join(list(match.sources)[:3])}; list the full path"
