"""The header, vidprep.json, which says what a compressed corpus was made from, and how."""

import hashlib
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from vidprep.errors import UsageError
from vidprep.recipe import KEYS, Recipe
from vidprep.settings import option
from vidprep.storage.own_files import HEADER, PREFIX, has_ended, is_run_id, new_run_id
from vidprep.storage.store import Store
from vidprep.text import path_of_name, unescape

FORMAT = 1
_CLAIM = f"{PREFIX}claim-"
# A claim lasts for a few requests. A claim that outlasts these pauses is from a killed run.
_LONGEST_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)


class Header(msgspec.Struct, frozen=True, kw_only=True):
    """The content of vidprep.json: the source root, recipe and layout that made a corpus."""

    format: int = FORMAT
    source: str
    escaped: bool = False
    profile: str | None = None
    """The recipe's profile, as NAME@N or a file name. None in a corpus from vidprep 0.1."""
    recipe: dict[str, Any]
    layout: str = "whole"
    keep_archives: bool = False
    exclude: tuple[str, ...] = ()
    frame_folders: str | None = None
    """The rate of the folders of frames as a fraction, or None if they do not count as videos."""
    versions: dict[str, str] = {}

    @property
    def source_root(self) -> str:
        return path_of_name(unescape(self.source) if self.escaped else self.source)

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
            f"{out}/{HEADER} is damaged ({error}); delete it and run compress with "
            + option("overwrite", True)
        ) from None


def _has_rival(out: Store, our_digest: str) -> bool:
    claims = (name.removeprefix(_CLAIM).partition("-") for name in out.list_root(_CLAIM))
    return any(
        digest != our_digest and is_run_id(run_id) and not has_ended(run_id)
        for digest, _, run_id in claims
    )


@contextmanager
def claimed(out: Store, settings: str) -> Iterator[None]:
    """Hold a claim on `out` for the block, after waiting up to 13 s for runs with other `settings`.

    It takes no lock. Each run writes a claim and then looks for others, so of two that overlap, at
    least one sees the other.
    """
    digest = hashlib.sha256(settings.encode()).hexdigest()[:16]
    name = f"{_CLAIM}{digest}-{new_run_id()}"
    out.write(name, b"")
    try:
        for longest in _LONGEST_PAUSES:
            if not _has_rival(out, digest):
                break
            out.tidy_away(name)
            time.sleep(random.uniform(longest / 2, longest))
            out.write(name, b"")
        yield
    finally:
        out.tidy_away(name)
