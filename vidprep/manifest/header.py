"""The header, vidprep.json, says what a compressed corpus was made from, and how."""

import os
from typing import Any

import msgspec

from vidprep.errors import UsageError
from vidprep.recipe import KEYS, Recipe
from vidprep.storage.locations import Location, open_store
from vidprep.storage.own_files import HEADER
from vidprep.storage.store import Store
from vidprep.text import unescape

FORMAT = 1


class Header(msgspec.Struct, frozen=True, kw_only=True):
    """A Header is the content of vidprep.json. docs/manifest.md describes each field."""

    format: int = FORMAT
    source: str
    escaped: bool = False
    profile: str | None = None
    """The recipe began as this NAME@N or this file. The first release did not say."""
    recipe: dict[str, Any]
    layout: str = "whole"
    """`Layout.parse` reads this."""
    keep_archives: bool = False
    exclude: tuple[str, ...] = ()
    versions: dict[str, str] = {}

    @property
    def source_root(self) -> str:
        return unescape(self.source) if self.escaped else self.source

    def known_recipe(self) -> Recipe:
        return Recipe(**{key: value for key, value in self.recipe.items() if key in KEYS})

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class _Versioned(msgspec.Struct):
    format: int


def read_header(out: Store) -> Header | None:
    data = out.read(HEADER)
    if data is None:
        return None
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version != FORMAT:
            raise UsageError(
                f"{out} has format {version}, and this vidprep reads {FORMAT}; upgrade vidprep"
            )
        return msgspec.json.decode(data, type=Header)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(
            f"{out}/{HEADER} is damaged ({error}); delete it and run compress with --overwrite"
        ) from None


def _nearby_corpus() -> str:
    if os.path.isfile(HEADER):
        return "."
    found = sorted(name for name in os.listdir() if os.path.isfile(os.path.join(name, HEADER)))
    if not found:
        raise UsageError("there is no compressed corpus in the current folder; name one")
    if len(found) > 1:
        raise UsageError(f"there are several compressed corpora here; name one: {', '.join(found)}")
    return found[0]


def locate(out: Location | None) -> Store:
    """Open OUT. Without one, find the corpus that is, or lies directly in, the current folder."""
    store = open_store(_nearby_corpus() if out is None else out)
    if (path := store.local_path("")) and not os.path.isdir(path):
        is_file = os.path.exists(store.root)
        raise UsageError(f"{store} {'is not a folder' if is_file else 'does not exist'}")
    return store


def open_corpus(out: Location | None) -> tuple[Store, Header]:
    store = locate(out)
    header = read_header(store)
    if header is None:
        raise UsageError(f"{store} is not an output of vidprep compress: it has no {HEADER}")
    return store, header
