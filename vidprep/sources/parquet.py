"""The videos in a Parquet file, which holds their bytes in a column."""

import json
import posixpath
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from vidprep.urls import shown_url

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
        # As lists, since a column's own name may hold dots.
        self._paths: list[list[str]] = self.file.reader.column_paths
        self._metadata = dict(self.file.schema_arrow.metadata or {})
        self._described: Any = {"info": {"features": {}}}
        """What Hugging Face's `datasets` has recorded of the columns."""
        with suppress(KeyError, ValueError, TypeError):
            recorded = json.loads(self._metadata[b"huggingface"])
            self._described["info"]["features"] |= recorded["info"]["features"]
        self._place, self._value = (-1, -1, -1), b""
        """The column, row group and row of the last value that was read, and that value."""
        self._rest: Iterator[Any] = iter(())
        self.columns = [at for at in range(len(schema)) if self._holds_videos(at)]
        """The indices of the leaves that hold videos' bytes."""

    def _steps(self, column: int) -> list[str]:
        """Return the path to a leaf's value, or to the `{bytes, path}` that it is part of."""
        *parents, last = self._paths[column]
        return parents if parents and last == "bytes" else [*parents, last]

    def field(self, column: int) -> str:
        """Return the name of a column of videos, such as `video` for the leaf `video.bytes`."""
        is_list = self._leaves[column].max_repetition_level
        return ".".join(self._steps(column)[: 1 if is_list else None])

    def _features_around(self, column: int) -> dict[str, Any]:
        """Return the features that `datasets` has recorded for a column and those beside it."""
        features = self._described["info"]["features"]
        for step in self._steps(column)[:-1]:
            features = features.get(step) if isinstance(features, dict) else None
        return features if isinstance(features, dict) else {}

    def _cells(self, leaf: int, groups: list[int] | None = None, batch: int = 1) -> Iterator[Any]:
        groups = groups or [*range(len(self._groups))]
        with _arrow_errors():
            for rows in self.file.reader.iter_batches(batch, groups, [leaf], use_threads=False):
                heartbeat.beat()
                yield from map(_innermost, rows.column(0).to_pylist())

    def _path_leaf(self, column: int) -> int | None:
        """Return the leaf with the `path` beside a leaf's `bytes`, or None."""
        path = [*self._steps(column), "path"]
        return self._paths.index(path) if path in self._paths else None

    def _holds_videos(self, column: int) -> bool:
        leaf = self._leaves[column]
        if leaf.physical_type != "BYTE_ARRAY" or leaf.logical_type.type != "NONE":
            return False
        counts = (group.column(column).statistics for group in self._groups)
        if all(count and count.has_null_count and not count.num_values for count in counts):
            return False  # Its rows only name files.
        feature = self._features_around(column).get(self._steps(column)[-1])
        if isinstance(feature, dict) and feature.get("_type") in ("Video", "Audio", "Image"):
            return bool(feature["_type"] == "Video")
        path = "" if (at := self._path_leaf(column)) is None else str(next(self._cells(at), ""))
        if self.field(column).lower() in ("video", "mp4") or is_video(path):
            return not is_image(path)
        if not all(self._is_small(column, group) for group in range(len(self._groups))):
            return not is_image(path)  # Too large to sniff, so `check_sizes` will refuse it.
        values = islice(filter(None, self._cells(column)), _VALUES_TO_SNIFF)
        return any(starts_like_video(each[:START_BYTES]) for each in values) and not is_image(path)

    def _is_small(self, column: int, group: int) -> bool:
        return bool(self._groups[group].column(column).total_uncompressed_size <= MAX_ROW_GROUP)

    def names(self, column: int) -> Iterator[tuple[str, bool]]:
        """Yield each row's `path`, or else its number, and whether that depends on row order."""
        if self._leaves[column].max_repetition_level:
            raise OSError(f"each row of {self.field(column)} is a list; give each video a row")
        folder = f"{self.field(column)}/" if len(self.columns) > 1 else ""
        if (leaf := self._path_leaf(column)) is None and ["path"] in self._paths:
            leaf = self._paths.index(["path"])
        cells = [None] * self._first_rows[-1] if leaf is None else self._cells(leaf, batch=1024)
        paths = [member_name(shown_url(each)) if type(each) is str else "" for each in cells]
        paths = [each if is_safe_member(each) else posixpath.basename(each) for each in paths]
        stated, given = Counter(paths), set()
        for row, name in enumerate(paths):
            if name in given or not is_safe_member(name) or "/." in f"/{name}":
                name = f"{row}.mp4"
                while name in stated:
                    name = f"_{name}"
            given.add(name)
            yield folder + name, stated[name] != 1

    def table(self, file_name: str) -> Any:
        """Return the rows as a pyarrow Table, with source names in place of the videos."""
        import pyarrow

        videos = {*self.columns, *map(self._path_leaf, self.columns)}
        others = [leaf for leaf in range(len(self._paths)) if leaf not in videos]
        with _arrow_errors():
            table = self.file.reader.read_all(others, use_threads=False)
            for at, column in enumerate(self.columns):
                names = [f"{file_name}/{name}" for name, _ in self.names(column)]
                if (
                    field := self.field(column)
                ) in table.column_names:  # Its struct has further fields.
                    rest = table.select([field]).flatten()
                    table = table.drop_columns(field)
                    for name in rest.column_names:
                        table = table.append_column(name, rest[name])
                table = table.add_column(at, field, pyarrow.array(names, "string"))
                self._features_around(column).pop(self._steps(column)[-1], None)
        described = {b"huggingface": json.dumps(self._described)} if self.columns else {}
        return table.replace_schema_metadata(
            self._metadata | described if b"huggingface" in self._metadata else self._metadata
        )

    def check_sizes(self) -> None:
        """Raise OSError if a row group has more bytes of video than the limit."""
        if not all(self._is_small(at, n) for at in self.columns for n in range(len(self._groups))):
            raise OSError(
                f"a row group holds over {MAX_ROW_GROUP >> 30} GiB of video, which is the limit; "
                "write it with a smaller row_group_size"
            )

    def value(self, column: int, row: int) -> bytes:
        """Return a video's bytes, or b'' for an empty cell."""
        group = bisect_right(self._first_rows, row) - 1
        if self._place[:2] != (column, group) or self._place[2] > row:
            self._rest = self._cells(column, [group])
            self._place = column, group, self._first_rows[group] - 1
        steps, self._place = row - self._place[2], (-1, -1, -1)  # Until the reads have worked.
        for _ in range(steps):
            self._value = next(self._rest, None) or b""
        self._place = column, group, row
        return self._value
