"""From what a user typed to the stores of a source and an output."""

import os
import re
from dataclasses import dataclass
from typing import TypeAlias

from vidprep.corpus.local_store import LocalStore, is_within
from vidprep.corpus.naming import archive_kind, is_video, without_extension
from vidprep.corpus.remote_store import RemoteStore
from vidprep.corpus.store import Store
from vidprep.errors import UsageError

Location: TypeAlias = str | os.PathLike[str]


def open_store(location: Location) -> Store:
    text = os.fspath(location).removeprefix("file://")
    if not text:
        raise UsageError("an empty path was given; is a variable unset?")
    if re.match(r"[A-Za-z][\w+.:-]*://", text):
        return RemoteStore(text.rstrip("/"))
    return LocalStore(os.path.abspath(os.path.expanduser(text)))


@dataclass(frozen=True)
class SourceRoot:
    """SRC. Where that is one file, `store` is the folder around it."""

    whole: Store
    store: Store
    only: str | None = None
    is_lmdb: bool = False

    def default_output(self) -> Store:
        root = self.whole.root
        if not self.only and re.fullmatch(r".*://[^/]*", root):
            raise UsageError(f"{self.whole} is a whole bucket, with nothing beside it; give -o OUT")
        return open_store((without_extension(root) if self.only else root) + "_compressed")


def open_source(location: Location) -> SourceRoot:
    whole = open_store(location)
    around, name = whole.parent_and_name()
    is_local = isinstance(whole, LocalStore)
    if is_local and not os.path.exists(whole.root):
        raise UsageError(f"{whole} does not exist")
    if is_local and whole.stat("data.mdb"):
        return SourceRoot(whole, whole, is_lmdb=True)
    if is_local and os.path.isdir(whole.root):
        return SourceRoot(whole, whole)
    if is_local and name.endswith((".lmdb", ".mdb")):
        return SourceRoot(whole, around, name, is_lmdb=True)
    if (
        (archive_kind(name) or is_video(name))
        and not around.root.endswith(":/")
        and around.stat(name)
    ):
        return SourceRoot(whole, around, name)
    if is_local:
        raise UsageError(
            f"{whole} is not a folder, a video, an archive or an LMDB; a list goes in --list"
        )
    return SourceRoot(whole, whole)


def check_apart(source: SourceRoot, out: Store) -> None:
    inner, outer = source.whole.root, out.root
    if isinstance(out, LocalStore):
        inner, outer = os.path.realpath(inner), os.path.realpath(outer)
        if os.path.lexists(out.root) and not os.path.isdir(out.root):
            raise UsageError(f"the output {out} exists and is not a folder")
    if is_within(inner, outer):
        raise UsageError(
            f"the source {source.whole} is, or lies in, the output {out}; "
            "outputs could replace sources, so choose another output folder"
        )
