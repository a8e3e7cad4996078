"""Private SQLite databases in scratch space, which keep memory flat for any size of corpus."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from vidprep.errors import StorageError
from vidprep.text import name_bytes, name_of_bytes


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Open an empty, unnamed database, which is deleted even if the process is killed."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.executescript(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;"
            )
            yield database
    except sqlite3.OperationalError as error:
        raise StorageError(
            f"cannot index the manifest in scratch space (TMPDIR): {error}"
        ) from None


def prefix_range(prefix: str) -> tuple[bytes, bytes]:
    """Return the bounds for SQL's BETWEEN that match every name that begins with `prefix`."""
    # A name that is not UTF-8 may itself go on with 0xFF, for up to the 255 bytes of a file name.
    return name_bytes(prefix), name_bytes(prefix) + b"\xff" * 256


class DiskMap:
    """A dictionary from file names to text, held in a table of a scratch database.

    `initial` is loaded at the first look-up, because many runs never need it. If it repeats a key,
    the later value wins.
    """

    def __init__(
        self, database: sqlite3.Connection, table: str, initial: Iterable[tuple[str, str]] = ()
    ) -> None:
        database.execute(f"CREATE TABLE {table} (key PRIMARY KEY, value) WITHOUT ROWID")
        self._database = database
        self._insert = f"INSERT OR REPLACE INTO {table} VALUES (?, ?)"
        self._select = f"SELECT value FROM {table} WHERE key = ?"
        self._select_between = f"SELECT 1 FROM {table} WHERE key BETWEEN ? AND ? LIMIT 1"
        self._initial: Iterable[tuple[str, str]] | None = initial

    def get(self, key: str) -> str | None:
        if self._initial is not None:
            initial, self._initial = self._initial, None
            # Bytes, because a file name need not be UTF-8.
            rows = ((name_bytes(name), name_bytes(value)) for name, value in initial)
            self._database.executemany(self._insert, rows)
        row = self._database.execute(self._select, (name_bytes(key),)).fetchone()
        return name_of_bytes(row[0]) if row else None

    def has_prefix(self, prefix: str) -> bool:
        self.get(prefix)  # Loads `initial`.
        return bool(self._database.execute(self._select_between, prefix_range(prefix)).fetchone())

    def setdefault(self, key: str, value: str) -> str:
        if (present := self.get(key)) is not None:
            return present
        self._database.execute(self._insert, (name_bytes(key), name_bytes(value)))
        return value
