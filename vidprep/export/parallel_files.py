"""A parallel file has a line for each row of a list, as prompts.txt has for videos.txt."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress

from vidprep.errors import UsageError
from vidprep.lists.reading import decode_text, errors_prefixed, read_bytes
from vidprep.lists.table import Row, join_lines, split_lines
from vidprep.storage.locations import Location, open_store

logger = logging.getLogger("vidprep")
_NEIGHBOURS_TO_TRY = 20


def in_step_with_rows(file: Location, rows: Sequence[Row]) -> bytes:
    """Return a parallel file's bytes with a line for each row that is written."""
    with errors_prefixed(file):
        text, encode = decode_text(read_bytes(file))
        lines = split_lines(text)
        while len(lines) > len(rows) and not lines[-1].strip():
            lines.pop()
        if len(lines) != len(rows):
            raise UsageError(f"it has {len(lines):,} lines, but the list has {len(rows):,} rows")
        pairs = zip(lines, rows, strict=True)
        return encode(join_lines(line for line, row in pairs for _ in row.written()))


def warn_of_parallel_files(file: Location, rows: Sequence[Row]) -> None:
    """Warn of text files beside a list that have as many lines as it has rows."""
    folder, own = open_store(file).parent_and_name()
    names = sorted(name for name in folder.list_root() if name.endswith(".txt") and name != own)
    for name in names[:_NEIGHBOURS_TO_TRY] if len(rows) > 1 else ():
        with suppress(UsageError):
            in_step_with_rows(folder.child(name).root, rows)
            path = os.path.join(os.path.dirname(file), name)
            logger.warning(
                "rows were dropped or added, and %s has a line for each row; "
                "if they go together, add --parallel-file %s",
                name,
                path,
            )
