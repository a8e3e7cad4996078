"""This module finds the source that a name in a list means."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from typing import Generic, Literal, NamedTuple, TypeVar

from vidprep.sources.file_types import is_video, without_extension
from vidprep.storage.locations import Location, open_store

T = TypeVar("T")
Readings = tuple[str, ...]
Base = Literal["root", "list", "any"]
"""A name begins with the source root or its name, or starts at the list's folder, or at any."""


def normalise_path(name: str) -> str:
    scheme, mark, path = name.replace("\\", "/").rpartition("://")
    return unicodedata.normalize("NFC", scheme + mark + posixpath.normpath(path))


def folder_within(file: Location, *roots: str) -> str:
    """Return the folder of a list, as a path from the first of these roots that holds it, or ''."""
    path = normalise_path(open_store(file).root)
    for root in map(normalise_path, roots):
        for inner, outer in (path, root), (os.path.realpath(path), os.path.realpath(root)):
            if inner.startswith(f"{outer}/"):
                return posixpath.dirname(inner.removeprefix(f"{outer}/"))
    return ""


class Match(NamedTuple, Generic[T]):
    """A Match holds the sources that fit one listed name best."""

    reading: str
    lacks_extension: bool
    base: Base
    sources: dict[str, T]
    """If there is more than one, the name is ambiguous."""


class Matcher(Generic[T]):
    """A Matcher takes the listed names, is then offered each source, and keeps the closest.

    A name is a path from the source root, with or without the root in front, or else the end of
    such a path. Its extension may be missing. A path from the list's own folder beats them all.
    """

    def __init__(
        self, listed: Iterable[Readings], root: str, *, folder: str = "", prefix: str | None = None
    ) -> None:
        """`folder` is where the list lies in the root, and `prefix` another name for the root."""
        roots = [*filter(None, [prefix]), root, os.path.realpath(root)]
        self._roots, self._folder = [normalise_path(each).rstrip("/") for each in roots], folder
        self._root_name = f"/{posixpath.basename(normalise_path(root))}/"
        self._wanted: dict[str, list[tuple[Readings, int, Base]]] = {}
        self._best: dict[Readings, tuple[tuple[int, bool, int, bool], Match[T]]] = {}
        for readings in listed:
            for at, reading in enumerate(readings):
                for form, base in self._forms(normalise_path(reading)):
                    self._wanted.setdefault(form, []).append((readings, at, base))

    def _forms(self, name: str) -> list[tuple[str, Base]]:
        """Return the paths that a name may mean. A leading `/` anchors one at the source root."""
        for root in self._roots:
            if name.startswith(root + "/"):
                return [(name.removeprefix(root), "root")]
        forms: list[tuple[str, Base]] = []
        if not name.startswith("/"):
            forms.append((name, "any"))
            if self._folder:
                forms.append((f"/{posixpath.normpath(f'{self._folder}/{name}')}", "list"))
        _, found, below = f"/{name}".partition(self._root_name)
        return [*forms, (f"/{below}", "root")] if found else forms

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
                for readings, at, base in self._wanted.get(form, ()):
                    # Names that differ only in their Unicode form or their slashes are two files.
                    is_respelled = not name.endswith(readings[at])
                    rank = (at, lacks_extension, -1 if base == "list" else distance, is_respelled)
                    best = self._best.get(readings)
                    if best is None or rank < best[0]:
                        best = rank, Match(readings[at], lacks_extension, base, {})
                        self._best[readings] = best
                    if rank == best[0]:
                        best[1].sources[name] = source
                    if rank == (0, False, -1 if self._folder else 0, False):
                        certain.append(readings)
        return certain

    def match(self, readings: Readings) -> Match[T] | None:
        best = self._best.get(readings)
        return best and best[1]


def describe_ambiguity(match: Match[T]) -> str:
    return f"it could mean {' or '.join(list(match.sources)[:3])}; list the full path"
