"""Manifest is the public way to read a corpus's records."""

from bisect import bisect_left
from collections.abc import Iterator

from vidprep.errors import UsageError
from vidprep.manifest.header import open_corpus
from vidprep.manifest.merge import read_records
from vidprep.manifest.records import Record
from vidprep.media.description import Span
from vidprep.storage.locations import Location


class Manifest:
    """A Manifest holds a corpus's records in memory. Iterating over it gives them in order."""

    def __init__(self, out: Location | None = None) -> None:
        """Read the records of the corpus `out`, by default the one in the current folder."""
        store, _ = open_corpus(out)
        self._root = store.root
        self._records = {(item.source_name, item.span): item for item in read_records(store)}

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records.values())

    def __len__(self) -> int:
        return len(self._records)

    def get(self, source: str, span: Span | None = None) -> Record | None:
        """Return the record of `source`, a path from the source root, or None.

        For a chunk or a segment, `span` is its start and end in seconds.
        """
        return self._records.get((source, span and (span[0], span[1])))

    def _compressed(self, source: str, span: Span | None) -> Record:
        record = self.get(source, span)
        if record is None:
            raise UsageError(f"the manifest has no record of {source!r} with the span {span}")
        if record.error:
            raise UsageError(f"{source!r} has no output: {record.error.message}")
        return record

    def path(self, record: Record) -> str:
        """Return the full path, or the URL, of the output that `record` describes."""
        return f"{self._root}/{self._compressed(record.source_name, record.span).output_name}"

    def output_frame(self, source: str, frame: int, *, span: Span | None = None) -> int:
        """Return the output frame that is nearest to a source frame. Ties go to the earlier.

        `source` and `span` name the record as in `get`, and `frame` counts the source's frames from
        0.
        """
        record = self._compressed(source, span)
        _check_range(frame, record.before.frames if record.before else 0, source)
        shown = record.source_frames
        if shown is None:
            return frame
        after = bisect_left(shown, frame)
        nearest = min(shown[max(0, after - 1) : after + 1], key=lambda number: abs(number - frame))
        return bisect_left(shown, nearest)

    def source_frame(self, source: str, frame: int, *, span: Span | None = None) -> int:
        """Return the source frame that an output frame shows.

        `source` and `span` name the record as in `get`, and `frame` counts the output's frames from
        0.
        """
        record = self._compressed(source, span)
        _check_range(frame, record.after.frames if record.after else 0, f"the output of {source}")
        return frame if record.source_frames is None else record.source_frames[frame]


def _check_range(frame: int, count: int, what: str) -> None:
    if not 0 <= frame < count:
        raise UsageError(f"{what} has the frames 0 to {count - 1}, not {frame}")
