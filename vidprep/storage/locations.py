"""Locations as users type them, and whether two overlap through links, mounts or aliases."""

import os
import re
from contextlib import suppress
from functools import cache
from typing import TypeAlias

from vidprep.errors import StorageError, UsageError
from vidprep.settings import checked
from vidprep.storage.local import LocalStore, is_within
from vidprep.storage.own_files import temporary_path
from vidprep.storage.remote import RemoteStore
from vidprep.storage.store import Store
from vidprep.storage.web import is_web

Location: TypeAlias = str | os.PathLike[str]
_SCHEME_ALIASES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "local": "file"}


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.:-]*://", text))


def open_store(location: Location) -> Store:
    text = checked("a location", location, str, "a path or a URL").removeprefix("file://")
    if not text:
        raise UsageError("an empty path was given; is a variable unset?")
    if is_url(text):
        return RemoteStore(text if "?" in text and is_web(text) else text.rstrip("/"))
    return LocalStore(os.path.abspath(os.path.expanduser(text)))


@cache
def _mounts() -> dict[str, str]:
    """Map each mount point to its source, as `major:minor` plus the folder on that device."""
    mounts = {}
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as table:
        for line in table:
            fields = (re.sub(rb"\\(\d{3})", _from_octal, field) for field in line.split()[2:5])
            device, folder, mount_point = map(os.fsdecode, fields)
            mounts[mount_point] = device + folder  # A later mount hides an earlier one.
    return mounts


def _from_octal(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)])


def _addresses(store: Store) -> tuple[str, str]:
    """Return a store's path with symlinks resolved, and with mounts too; or its URL twice."""
    scheme, _, path = str(store).rpartition("::")[2].partition("://")
    scheme = _SCHEME_ALIASES.get(scheme, scheme)
    if isinstance(store, LocalStore):
        path = store.root
    elif scheme != "file":
        url = f"{scheme}://{path}"
        return url, url
    real = mount_point = os.path.realpath(path)
    while mount_point != "/" and mount_point not in _mounts():
        mount_point = os.path.dirname(mount_point)
    below = real.removeprefix(mount_point.rstrip("/"))
    return real, _mounts().get(mount_point, "").rstrip("/") + below.rstrip("/")


def lies_in(inner: Store, outer: Store) -> bool:
    """Tell whether `inner` is `outer` or lies below it, even through a symlink or bind mount."""
    return any(map(is_within, _addresses(inner), _addresses(outer)))


def is_same_place(one: Store, other: Store) -> bool:
    return _addresses(one)[1] == _addresses(other)[1]


def stays_in(inner: Store, outer: Store) -> bool:
    """Tell whether `inner` lies in `outer`, with no symlink or mount that leads out of it."""
    return all(map(is_within, _addresses(inner), _addresses(outer)))


def leads_into(place: Store, outer: Store, *, except_for: Store) -> bool:
    """Tell whether `place` resolves to a path inside `outer` but outside `except_for`."""
    paths = zip(*map(_addresses, (place, outer, except_for)), strict=True)
    return any(is_within(path, root) and not is_within(path, gap) for path, root, gap in paths)


def shows_files_of(watched: Store, written: Store) -> bool:
    """Write a probe file to `written`, and tell whether it appears in `watched`.

    That detects aliases which paths do not reveal, such as a network share mounted twice.
    """
    name = temporary_path("")
    written.write(name, b"")
    try:
        return watched.stat(name) is not None
    except StorageError:
        return False
    finally:
        written.tidy_away(name)
