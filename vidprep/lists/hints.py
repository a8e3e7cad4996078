"""When a list's names fit no file, this module finds the flag that would make them fit."""

import difflib
import posixpath
import shlex
from collections.abc import Sequence

from vidprep.lists.matching import normalise_path
from vidprep.sources.file_types import is_video, without_extension

NEARLY_ALL = 0.9
_NAMES_TO_TRY = 20
_SOURCES_TO_KEEP = 2000


def _stem(path: str) -> str:
    base = posixpath.basename(path)
    return without_extension(base) if is_video(base) else base


class NearMatches:
    """NearMatches is offered every source, and keeps those that resemble the first listed names."""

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
            return f"--strip-prefix {shlex.quote(prefix or '/')}"
        before, found, after = _stem(source).partition(name)
        if found and self._column:
            return f"--column {shlex.quote(f'{before}{{{self._column}}}{after}')}"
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
