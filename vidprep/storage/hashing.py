"""SHA-256 hashing of files of any length, with worker heartbeats between blocks."""

import hashlib
from collections.abc import Iterable
from typing import IO

from vidprep import heartbeat
from vidprep.storage.ranges import BLOCK
from vidprep.storage.store import WHOLE_FILE, Store


def sha256_of(blocks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
        heartbeat.beat()
    return digest.hexdigest()


def sha256_of_file(file: IO[bytes]) -> str:
    return sha256_of(iter(lambda: file.read(BLOCK), b""))


def sha256_in(store: Store, name: str) -> str | None:
    """Return the hex SHA-256 of a file in a store, or None if there is no such file."""
    with store.storage_errors("read"):
        try:
            with store.open(name, WHOLE_FILE) as file:
                return sha256_of_file(file)
        except FileNotFoundError:
            return None
        except OSError:
            if store.stat(name):
                raise
            return None
