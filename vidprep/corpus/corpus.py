"""An existing compressed corpus, for vidprep's commands and, as `Manifest`, for its users."""

import os
from collections.abc import Iterator

from vidprep.corpus.frame_times import nearest, source_frames
from vidprep.corpus.layout import stored_layout
from vidprep.errors import SourceRootGone, UsageError
from vidprep.manifest.header import read_header
from vidprep.manifest.merge import read_records
from vidprep.manifest.records import OK, Done, Record
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.source import SourceRoot, open_source
from vidprep.storage.locations import Location, open_store
from vidprep.storage.own_files import HEADER
from vidprep.storage.store import Store


def _nearby_corpus() -> str:
    if os.path.isfile(HEADER):
        return "."
    found = sorted(name for name in os.listdir() if os.path.isfile(os.path.join(name, HEADER)))
    if not found:
        raise UsageError("there is no compressed corpus in the current folder; name one")
    if len(found) > 1:
        raise UsageError(f"there are several compressed corpora here; name one: {', '.join(found)}")
    return found[0]


def locate(out: Location | None) -> Store:
    """Open the folder `out`. None means the current folder, or else the one corpus in it."""
    store = open_store(_nearby_corpus() if out is None else out)
    if store.is_local and not os.path.isdir(store.root):
        is_file = os.path.exists(store.root)
        raise UsageError(f"{store} {'is not a folder' if is_file else 'does not exist'}")
    return store


class Corpus:
    """A folder that `compress` wrote. Opening one reads only its header."""

    def __init__(self, out: Location | None) -> None:
        self.out = locate(out)
        if (header := read_header(self.out)) is None:
            raise UsageError(f"{self.out} is not an output of vidprep compress: it has no {HEADER}")
        self.header, self.layout = header, stored_layout(header)
        self.recipe = self.layout.recipe

    def records(self) -> Iterator[Record]:
        """Yield the manifest's records, sorted by source and span."""
        return read_records(self.out)

    def unmixed_records(self) -> Iterator[Record]:
        """Yield the records, but raise UsageError once outputs differ in recipe or layout."""
        first = None
        for record in self.records():
            if record.status == OK:
                made_with = record.recipe, self.layout.produced(record)
                first = first or made_with
                if made_with != first:
                    what = "layouts" if record.recipe == first[0] else "recipes"
                    raise UsageError(
                        f"{self.out} mixes {what}, so its frames would be mixed too; finish "
                        f"compress with {option('overwrite', True)}, or prune what is left over"
                    )
            yield record

    def check_unmixed(self) -> None:
        for _ in self.unmixed_records():
            pass

    def source_root(self, moved_to: Location | None = None) -> SourceRoot:
        """Open the source root at `moved_to`, or by default where vidprep.json says it is."""
        try:
            root = open_source(self.header.source_root if moved_to is None else moved_to)
            return root.with_frame_folders(self.header.frame_folders, self.header.exclude)
        except UsageError as error:
            if moved_to is not None:
                raise
            advice = f"if it has moved, give {option('source')}"
            raise SourceRootGone(f"the source {error}; {advice}") from None


class Manifest:
    """A corpus's records, held in memory. Iterating gives them sorted by source and span."""

    def __init__(self, out: Location | None = None) -> None:
        """Read the records of `out`: by default the current folder, or the one corpus in it."""
        corpus = Corpus(out)
        self._out = corpus.out
        self._records = {(item.source_name, item.span): item for item in corpus.records()}

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records.values())

    def __len__(self) -> int:
        return len(self._records)

    def get(self, source: str, span: Span | None = None) -> Record | None:
        """Return the record of `source`, a path from the source root, or None.

        For a chunk or a segment, `span` is its start and end in seconds.
        """
        return self._records.get((source, span and (span[0], span[1])))

    def _compressed(self, source: str, span: Span | None) -> Done:
        record = self.get(source, span)
        if record is None:
            raise UsageError(f"the manifest has no record of {source!r} with the span {span}")
        if not isinstance(record, Done):
            raise UsageError(f"{source!r} has no output: {record.error and record.error.message}")
        return record

    def path(self, record: Record) -> str:
        """Return the full path, or the URL, of the output that `record` describes."""
        return self._out.child(self._compressed(record.source_name, record.span).output_name).root

    def output_frame(self, source: str, frame: int, *, span: Span | None = None) -> int:
        """Return the output frame that is nearest to a source frame. Ties go to the earlier.

        `source` and `span` name the record as in `get`. Frames count from 0.
        """
        record = self._compressed(source, span)
        _check_range(frame, record.before.frames, source)
        return nearest(source_frames(record), frame)

    def source_frame(self, source: str, frame: int, *, span: Span | None = None) -> int:
        """Return the source frame that an output frame shows.

        `source` and `span` name the record as in `get`. Frames count from 0.
        """
        record = self._compressed(source, span)
        _check_range(frame, record.after.frames, f"the output of {source}")
        return source_frames(record)[frame]


def _check_range(frame: int, count: int, what: str) -> None:
    if not 0 <= frame < count:
        raise UsageError(f"{what} has the frames 0 to {count - 1}, not {frame}")
