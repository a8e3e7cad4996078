"""The only code that puts files into OUT or deletes them from it, vidprep's own records aside."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from vidprep import heartbeat
from vidprep.errors import VideoError, cause
from vidprep.media.description import has_signature
from vidprep.sources.source import SourceRoot
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import is_same_place, leads_into, stays_in
from vidprep.storage.own_files import HEADER, remove_file_or_folder, temporary_path
from vidprep.storage.store import Store
from vidprep.text import is_utf8

_NAME_CLASHES = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOTEMPTY)
_BAD_NAMES = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)


class Commit(NamedTuple):
    """The changes to OUT that the rules have allowed. Deletions follow the new files."""

    publish: Mapping[str, str] = {}
    """The temporary path of each new file, by its name in OUT."""
    delete: Sequence[str] = ()
    folders: Sequence[str] = ()
    """Folders to remove if they are left empty."""
    swap: str | None = None
    """A name that changes from a file to a folder of the new files, or from a folder to a file."""


def apply(commit: Commit, out: Store, source: SourceRoot) -> None:
    """Carry out a Commit. If a name is taken or invalid, raise VideoError and delete nothing."""
    for name in commit.publish:
        _check_place(out, source, name)
    if commit.swap and isinstance(out, LocalStore):
        with _name_errors(out, commit.swap):
            _swap(out, commit.swap, commit.publish)
    else:
        for name, path in commit.publish.items():
            with _name_errors(out, name):
                out.publish(path, name)
            heartbeat.beat()
    for name in commit.delete:
        with suppress(VideoError):  # Then the name leads to a source, and no output is there.
            _check_place(out, source, name)
            out.remove(name)
    for name in commit.folders:
        out.remove_empty_folder(name)


def _swap(out: LocalStore, base: str, files: Mapping[str, str]) -> None:
    staging, aside = (temporary_path(os.path.dirname(base)) for _ in range(2))
    try:
        for name, path in files.items():
            out.publish(path, staging + name.removeprefix(base))
            heartbeat.beat()
        out.swap(staging, base, aside)
    finally:
        remove_file_or_folder(out.local_path(staging))


def is_our_output(out: Store, name: str) -> bool:
    return out.stat(name) is not None and has_signature(out.read(name, 4096) or b"")


def ignores_case(out: Store) -> bool:
    return out.stat(HEADER.upper()) is not None


def check_spelling(out: Store, name: str) -> None:
    """Raise VideoError if the file that OUT finds under `name` is spelled in another case."""
    path = name if ignores_case(out) else ""
    while path:
        path, _, base = path.rpartition("/")
        if base not in out.child(path).list_root():
            raise VideoError("name-conflict", f"OUT ignores case, and has {name} in another case")


def leaves_out(out: Store, name: str) -> bool:
    """Tell whether a symlink or mount inside `out` puts the file `name` outside `out`."""
    return "/" in name and out.is_local and not stays_in(out.child(os.path.dirname(name)), out)


def _check_place(out: Store, source: SourceRoot, name: str) -> None:
    """Refuse a name that the store cannot take, or that a link or a mount leads into SRC."""
    if not out.is_local and not is_utf8(name):
        raise VideoError("bad-name", "an object store takes only UTF-8 names")
    if not leaves_out(out, name):
        return
    folder, parts = out.child(os.path.dirname(name)), name.split("/")
    # SRC may link to the same folder. With one file as SRC, only that file's folder counts.
    roots = [source.store.child("/".join(parts[:depth])) for depth in range(len(parts))]
    is_in_source = any(leads_into(folder, root, except_for=out) for root in roots)
    if is_same_place(folder, source.store) or (is_in_source and not source.only):
        raise VideoError("name-conflict", f"a link in the output leads {name} into the source")


@contextmanager
def _name_errors(out: Store, name: str) -> Iterator[None]:
    """Raise VideoError for the OSError of a clashing or invalid name, StorageError for others."""
    with out.storage_errors():
        try:
            yield
        except OSError as error:
            if error.errno not in _NAME_CLASHES + _BAD_NAMES:
                raise
            kind = "name-conflict" if error.errno in _NAME_CLASHES else "bad-name"
            raise VideoError(kind, f"cannot create {name}: {cause(error)}") from None
