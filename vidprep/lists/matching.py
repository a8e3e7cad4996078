"""The matching of listed names to sources, and hints for names that match none."""

import difflib
import os
import posixpath
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from vidprep.lists.listing import IN_MEMORY
from vidprep.settings import option
from vidprep.sources.file_types import is_video, without_extension
from vidprep.storage.locations import open_store

T = TypeVar("T")
Readings = tuple[str, ...]
Base = Literal["root", "list", "any"]
"""Where a listed path starts: with the source root, in the list's folder, or in any folder."""
NEARLY_ALL = 0.9
_NAMES_TO_TRY = 20
_SOURCES_TO_KEEP = 2000


def normalise_path(name: str) -> str:
    scheme, mark, path = name.replace("\\", "/").rpartition("://")
    return unicodedata.normalize("NFC", scheme + mark + posixpath.normpath(path))


def folder_within(file: str, *roots: str) -> str:
    """Return the folder of a list, as a path from the first of these roots that holds it, or ''."""
    if file == IN_MEMORY:
        return ""
    path = normalise_path(open_store(file).root)
    for root in map(normalise_path, roots):
        for inner, outer in (path, root), (os.path.realpath(path), os.path.realpath(root)):
            if inner.startswith(f"{outer}/"):
                return posixpath.dirname(inner.removeprefix(f"{outer}/"))
    return ""


class Match(NamedTuple, Generic[T]):
    """The sources that fit one listed name best, and how the name was read to fit them."""

    reading: str
    lacks_extension: bool
    base: Base
    sources: dict[str, T]
    """The fitting sources by name. More than one means that the listed name is ambiguous."""


class Matcher(Generic[T]):
    """A search for the sources that listed names mean. Offer each source, then ask for a `match`.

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


def describe_ambiguity(sources: Iterable[str]) -> str:
    return f"it could mean {' or '.join(list(sources)[:3])}; list the full path"


def _stem(path: str) -> str:
    base = posixpath.basename(path)
    return without_extension(base) if is_video(base) else base


class NearMatches:
    """A search for sources that resemble the first listed names, to explain why none matches."""

    def __init__(self, names: Sequence[str], column: str | None) -> None:
        self._stems = {_stem(path): path for path in map(normalise_path, names[:_NAMES_TO_TRY])}
        self._column = column
        self._holding: dict[str, str] = {}
        self._first_sources: list[str] = []

    def offer(self, source: str) -> None:
        if len(self._first_sources) < _SOURCES_TO_KEEP:
            self._first_sources.append(source)
        own = _stem(source)
        for stem in self._stems:
            if stem in own and len(own) < len(_stem(self._holding.get(stem, own + "-"))):
                self._holding[stem] = source

    def _flag(self, name: str, source: str) -> str:
        if name.endswith((f"/{source}", f"/{without_extension(source)}")):
            prefix = name.rsplit("/", source.count("/") + 1)[0]
            return option("strip_prefix", prefix or "/")
        before, found, after = _stem(source).partition(name)
        if found and self._column:
            return option("column", f"{before}{{{self._column}}}{after}")
        return ""

    def hint(self) -> str | None:
        for stem, name in self._stems.items():
            if source := self._holding.get(stem):
                flag = self._flag(name, source)
                return f"the nearest file to {name} is {source}" + (flag and f"; try {flag}")
        for name in self._stems.values():
            for source in difflib.get_close_matches(name, self._first_sources, 1, cutoff=0):
                return f"the nearest file to {name} is {source}"
        return None
