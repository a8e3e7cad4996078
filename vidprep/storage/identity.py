"""These functions tell whether two locations are the same place, however they are spelled."""

import os
import re
from contextlib import suppress
from functools import cache

from vidprep.errors import StorageError
from vidprep.storage.local import LocalStore, is_within
from vidprep.storage.store import Store
from vidprep.storage.temporary import temporary_path

_SCHEME_ALIASES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "local": "file"}


@cache
def _mounts() -> dict[str, str]:
    """Map each mount point to the device, and the folder on it, that is mounted there."""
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
    """Return a location with its links resolved, and then with its mounts resolved too."""
    scheme, _, path = str(store).rpartition("::")[2].partition("://")
    scheme = _SCHEME_ALIASES.get(scheme, scheme)
    if isinstance(store, LocalStore):
        path = store.root
    elif scheme != "file":
        return (f"{scheme}://{path}",) * 2
    real = mount_point = os.path.realpath(path)
    while mount_point != "/" and mount_point not in _mounts():
        mount_point = os.path.dirname(mount_point)
    below = real.removeprefix(mount_point.rstrip("/"))
    return real, _mounts().get(mount_point, "").rstrip("/") + below.rstrip("/")


def lies_in(inner: Store, outer: Store) -> bool:
    """Tell whether `inner` is `outer` or lies below it, even through a link or a second mount."""
    return any(map(is_within, _addresses(inner), _addresses(outer)))


def is_same_place(one: Store, other: Store) -> bool:
    return _addresses(one)[1] == _addresses(other)[1]


def stays_in(inner: Store, outer: Store) -> bool:
    """Tell whether `inner` lies in `outer`, with no link or mount that leads out of it."""
    return all(map(is_within, _addresses(inner), _addresses(outer)))


def leads_into(place: Store, outer: Store, *, except_for: Store) -> bool:
    """Tell whether `place` lies in `outer`, and outside the part of it that is `except_for`."""
    addresses = zip(*map(_addresses, (place, outer, except_for)), strict=True)
    return any(is_within(own, into) and not is_within(own, but) for own, into, but in addresses)


def shows_files_of(watched: Store, written: Store, run_id: str) -> bool:
    """Tell whether a file written to one folder appears in the other.

    This finds what no name reveals, such as one network share that is mounted twice.
    """
    name = temporary_path("", run_id)
    written.write(name, b"", run_id)
    try:
        with suppress(StorageError):
            return watched.stat(name) is not None
        return False
    finally:
        written.tidy_away(name)
