"""The matching of listed names to sources, and hints for names that match none."""

import difflib
import os
import posixpath
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Generic, Literal, NamedTuple, TypeVar

import msgspec

from vidprep.lists.listing import IN_MEMORY
from vidprep.settings import option
from vidprep.sources.file_types import archive_kind, is_video, without_extension
from vidprep.storage.locations import is_url, open_store
from vidprep.text import name_of_path
from vidprep.urls import shown_url

T = TypeVar("T")
Readings = tuple[str, ...]
"""The spellings of one listed name to look for among the sources, best first."""
Base = Literal["root", "list", "any"]
"""Where a listed path starts: with the source root, in the list's folder, or in any folder."""
NEARLY_ALL = 0.9
_NAMES_TO_TRY = 20
_SOURCES_TO_KEEP = 2000


def normalise_path(name: str) -> str:
    """Spell a path in one way: with `/`, without `.` or `..` inside, and in composed Unicode."""
    around = f"/{name}/"
    if name.isascii() and "/." not in around and "//" not in around and "\\" not in name:
        return name
    scheme, mark, path = name.replace("\\", "/").rpartition("://")
    return unicodedata.normalize("NFC", scheme + mark + posixpath.normpath(path))


def folder_within(file: str, *roots: str) -> str:
    """Return the folder of a list, as a path from the first of these roots that holds it, or ''."""
    if file == IN_MEMORY:
        return ""
    path = str(open_store(file))
    for root in map(shown_url, roots):
        for spell in (str,) if is_url(path) or is_url(root) else (str, os.path.realpath):
            inner, outer = (normalise_path(name_of_path(spell(each))) for each in (path, root))
            if inner.startswith(f"{outer}/"):
                return posixpath.dirname(inner.removeprefix(f"{outer}/"))
    return ""


class Match(msgspec.Struct, Generic[T], frozen=True):
    """The sources that fit one listed name best, and how the name was read to fit them."""

    reading: str
    lacks_extension: bool
    base: Base
    sources: dict[str, T]
    """The fitting sources by name. More than one means that the listed name is ambiguous."""


class _Rank(NamedTuple):
    """How a listed name fits a source. The lowest rank fits best; `base` is not compared."""

    reading: int
    """The index of the reading that fits."""
    lacks_extension: int
    """1 if the name lacks a video's extension, and 2 if it lacks an archive's."""
    distance: int
    """-1 from the list's folder, 0 from the source root, 1 with that root, 2 from any folder."""
    is_respelled: bool
    """Whether the name and the source's path differ in Unicode form or in slashes."""
    base: Base


_rank = cache(_Rank)  # There are few different ranks, so each is stored once.


class Matcher(Generic[T]):
    """A search for the sources that listed names mean. Offer each source, then ask for a `match`.

    A name is a path from the source root, with or without the root in front, or else the end of
    such a path. Its extension may be missing. A path from the list's own folder beats them all.
    """

    def __init__(
        self, listed: Iterable[Readings], root: str, *, folder: str = "", prefix: str | None = None
    ) -> None:
        """`folder` is where the list lies in the root, and `prefix` another name for the root."""
        real = root if is_url(root) else os.path.realpath(root)
        root = name_of_path(root)
        roots = filter(None, (prefix, root, name_of_path(real)))
        self._roots = tuple(f"{normalise_path(each).rstrip('/')}/" for each in roots)
        self._folder, self._root_name = folder, f"/{posixpath.basename(normalise_path(root))}/"
        self._certain = 0, 0, -1 if folder else 0, False
        # A list may have millions of names. Most are one plain path, and go in `_plain`.
        self._plain: dict[str, Readings] = {}
        self._others: dict[str, list[tuple[Readings, int, Base]]] = {}
        self._best: dict[Readings, tuple[_Rank, str, T]] = {}
        self._tied: dict[Readings, dict[str, T]] = {}
        for readings in listed:
            for at, reading in enumerate(readings):
                forms = self._forms(normalise_path(reading))
                if len(readings) == len(forms) == 1 and forms[0] == (reading, "any"):
                    self._plain[reading] = readings
                    continue
                for form, base in forms:
                    self._others.setdefault(form, []).append((readings, at, base))
        self._has_dots = any("." in name for name in (*self._plain, *self._others))

    def _forms(self, name: str) -> list[tuple[str, Base]]:
        """Return the paths that a name may mean. A leading `/` anchors one at the source root."""
        if "/" not in name and not self._folder:
            return [(name, "any")]
        if name.startswith(self._roots):
            root = next(filter(name.startswith, self._roots))
            return [(name[len(root) - 1 :], "root")]
        forms: list[tuple[str, Base]] = []
        if not name.startswith("/"):
            forms.append((name, "any"))
            if self._folder:
                forms.append((f"/{posixpath.normpath(f'{self._folder}/{name}')}", "list"))
        _, found, below = f"/{name}".partition(self._root_name)
        return [*forms, (f"/{below}", "root")] if found else forms

    def lists_exactly(self, name: str) -> bool:
        name = normalise_path(name)
        return name in self._plain or name in self._others or f"/{name}" in self._others

    def _listed_ends(self, path: str) -> list[tuple[Readings, int, Base, int]]:
        """Return the listed names that fit a path, each with its `distance` as in _Rank."""
        plain, others, found, distance = self._plain, self._others, [], 0
        for readings, at, base in others.get(f"/{path}", ()) if others else ():
            found.append((readings, at, base, -1 if base == "list" else 1))
        while path:
            if path in plain:
                found.append((plain[path], 0, "any", distance))
            if path in others:
                found += [(*each, distance) for each in others[path]]
            path, distance = path.partition("/")[2], 2
        return found

    def offer(self, name: str, source: T) -> list[Readings]:
        """Match a source, and return the listed names that no later source could match better."""
        variants, certain = {0: (path := normalise_path(name))}, []
        if is_video(path):
            variants[1] = path.rpartition(".")[0]
            if not self._has_dots:  # Then no listed name has an extension.
                del variants[0]
        elif archive_kind(path):
            variants[2] = without_extension(path)
        for lacks_extension, variant in variants.items():
            for readings, at, base, distance in self._listed_ends(variant):
                rank = _rank(at, lacks_extension, distance, not name.endswith(readings[at]), base)
                best = self._best.get(readings)
                if best is None or rank[:4] < best[0][:4]:
                    self._best[readings] = rank, name, source
                    self._tied.pop(readings, None)
                elif rank[:4] == best[0][:4]:
                    self._tied.setdefault(readings, {})[name] = source
                if not lacks_extension and rank[:4] == self._certain:
                    certain.append(readings)
        return certain

    def match(self, readings: Readings) -> Match[T] | None:
        if (best := self._best.get(readings)) is None:
            return None
        rank, name, source = best
        sources = {name: source}
        if readings in self._tied:
            sources |= self._tied[readings]
        return Match(readings[rank.reading], bool(rank.lacks_extension), rank.base, sources)

    def matched(self) -> set[str]:
        """Return the sources that some listed name fits best."""
        tied = (name for sources in self._tied.values() for name in sources)
        return {*tied, *(name for _, name, _ in self._best.values())}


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
        """For each listed stem, the source with the shortest stem that contains it."""
        self._first_sources: list[str] = []

    def offer(self, source: str) -> None:
        if len(self._first_sources) < _SOURCES_TO_KEEP:
            self._first_sources.append(source)
        offered = _stem(source)
        for stem in filter(offered.__contains__, self._stems):
            if stem not in self._holding or len(offered) < len(_stem(self._holding[stem])):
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
