"""The videos in a Parquet file, which holds their bytes in a column."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, islice
from typing import IO, Any

from vidprep import extras, heartbeat
from vidprep.sources.file_types import (
    START_BYTES,
    is_image,
    is_safe_member,
    is_video,
    member_name,
    starts_like_video,
)
from vidprep.storage.ranges import BLOCK

MAX_ROW_GROUP = 1 << 30
"""The most bytes of video in one row group. A page, which is read whole, may be that large."""
_VALUES_TO_SNIFF = 4


@contextmanager
def _arrow_errors() -> Iterator[None]:
    """Turn pyarrow's errors into OSError."""
    import pyarrow

    try:
        yield
    except pyarrow.ArrowException as error:
        raise OSError(str(error)) from None


def _innermost(value: Any) -> Any:
    """Return the value in a cell that was read with a single leaf, or the first of a list's."""
    while isinstance(value, dict | list):
        value = next(iter(value.values() if isinstance(value, dict) else value), None)
    return value


class ParquetVideos:
    """An open Parquet file, with its columns of videos. It reads fastest in the rows' order."""

    def __init__(self, file: IO[bytes]) -> None:
        parquet = extras.load("pyarrow.parquet", extra="parquet", purpose="a Parquet file")
        # Reading ahead takes threads of pyarrow's, as `read_table` does. One that lets go of a
        # Python object while the interpreter exits is cancelled, which aborts the process.
        with _arrow_errors():
            self.file = parquet.ParquetFile(file, pre_buffer=False, buffer_size=BLOCK)
        schema, facts = self.file.schema, self.file.metadata
        self._groups = [facts.row_group(at) for at in range(facts.num_row_groups)]
        self._first_rows = [0, *accumulate(group.num_rows for group in self._groups)]
        self._leaves = [schema.column(at) for at in range(len(schema))]
        self._paths = [leaf.path for leaf in self._leaves]
        self._place, self._value = (-1, -1, -1), b""
        self._rest: Iterator[Any] = iter(())
        self.columns = [at for at in range(len(schema)) if self._holds_videos(at)]
        """The indices of the leaves that hold videos' bytes."""

    def field(self, column: int) -> str:
        """Return the name of a column of videos, such as `video` for the leaf `video.bytes`."""
        path: str = self._paths[column]
        return path if path in self.file.schema_arrow.names else path.partition(".")[0]

    def _cells(self, leaf: str, groups: list[int] | None = None, batch: int = 1) -> Iterator[Any]:
        with _arrow_errors():
            for rows in self.file.iter_batches(batch, groups, [leaf], use_threads=False):
                heartbeat.beat()
                yield from map(_innermost, rows.column(0).to_pylist())

    def _stated_paths(self, column: int) -> Iterator[Any]:
        own = self._paths[column].removesuffix("bytes") + "path"
        leaf = next((each for each in (own, "path") if each in self._paths), None)
        return self._cells(leaf, batch=1024) if leaf else iter([None] * self._first_rows[-1])

    def _holds_videos(self, column: int) -> bool:
        leaf = self._leaves[column]
        if leaf.physical_type != "BYTE_ARRAY" or leaf.logical_type.type != "NONE":
            return False
        counts = (group.column(column).statistics for group in self._groups)
        if all(count and count.has_null_count and not count.num_values for count in counts):
            return False  # Its rows only name files.
        own_path = leaf.path.removesuffix("bytes") + "path"
        path = str(next(self._cells(own_path), "")) if own_path in self._paths else ""
        if self.field(column).lower() in ("video", "mp4") or is_video(path):
            return not is_image(path)
        if not all(self._is_small(column, group) for group in range(len(self._groups))):
            return not is_image(path)  # It cannot be looked into, and so is refused.
        values = islice(filter(None, self._cells(leaf.path)), _VALUES_TO_SNIFF)
        return any(starts_like_video(each[:START_BYTES]) for each in values) and not is_image(path)

    def _is_small(self, column: int, group: int) -> bool:
        return bool(self._groups[group].column(column).total_uncompressed_size <= MAX_ROW_GROUP)

    def names(self, column: int) -> Iterator[str]:
        """Yield each row's name for its video: its `path` if that is free, or else its number."""
        if self._leaves[column].max_repetition_level:
            raise OSError(f"each row of {self.field(column)} is a list; give each video a row")
        folder = f"{self.field(column)}/" if len(self.columns) > 1 else ""
        paths = [
            member_name(each) if type(each) is str else "" for each in self._stated_paths(column)
        ]
        paths = [each if is_safe_member(each) else posixpath.basename(each) for each in paths]
        stated, given = set(paths), set()
        for row, name in enumerate(paths):
            if name in given or not is_safe_member(name) or "/." in f"/{name}":
                name = f"{row}.mp4"
                while name in stated:
                    name = f"_{name}"
            given.add(name)
            yield folder + name

    def table(self, file_name: str) -> Any:
        """Return the rows as a pyarrow Table, with videos' source names in place of their bytes."""
        import pyarrow

        own = {self.field(at): [f"{file_name}/{n}" for n in self.names(at)] for at in self.columns}
        others = [name for name in self.file.schema_arrow.names if name not in own]
        with _arrow_errors():
            table = self.file.read(others if own else None, use_threads=False)
            return (
                pyarrow.table(own | dict(zip(others, table.columns, strict=True))) if own else table
            )

    def check_sizes(self) -> None:
        """Raise OSError if a row group has more bytes of video than the limit."""
        if not all(self._is_small(at, n) for at in self.columns for n in range(len(self._groups))):
            raise OSError(
                f"a row group holds over {MAX_ROW_GROUP >> 30} GiB of video, which is the limit; "
                "write it with a smaller row_group_size"
            )

    def value(self, column: int, row: int) -> bytes:
        """Return a video's bytes, which are none for an empty cell."""
        group = bisect_right(self._first_rows, row) - 1
        if self._place[:2] != (column, group) or self._place[2] > row:
            self._rest = self._cells(self._paths[column], [group])
            self._place = column, group, self._first_rows[group] - 1
        steps, self._place = row - self._place[2], (-1, -1, -1)  # Until the reads have worked.
        for _ in range(steps):
            self._value = next(self._rest, None) or b""
        self._place = column, group, row
        return self._value
