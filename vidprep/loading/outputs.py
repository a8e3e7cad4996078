"""The index of a corpus's finished outputs in flat arrays, and the reading of their frames."""

import hashlib
import os
import zlib
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, product
from operator import sub
from typing import Any, TypeVar, cast

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.frame_times import FrameTimes, frame_times, read_timestamps, source_frames
from vidprep.corpus.layout import LISTED_PRECISION, Spans, Stretch
from vidprep.errors import ReadError, UsageError, VideoError, cause
from vidprep.loading.flat_lists import Blobs, Texts
from vidprep.manifest.records import Done, Record
from vidprep.media.container import Input
from vidprep.media.description import Span
from vidprep.readers.frame_reader import Croppings, Pixels, read_output
from vidprep.readers.sound import Waveform, read_sound
from vidprep.sources.file_types import archive_kind
from vidprep.storage.ranges import BLOCK, ranged_file
from vidprep.storage.store import REQUESTS_AT_ONCE, WHOLE_FILE

T = TypeVar("T")
Files = dict[int, Input]
"""The outputs that have been fetched for one item, by their numbers."""
_STEPS_FOR_AN_ODD_ONE = 25


def _keeps_strides(steps: Sequence[int], stride: int, record: Done) -> bool:
    """Tell whether an output with these steps between its source frames has every `stride`th.

    A rare other step is allowed, since rates such as 59.94 and 30 do not quite divide.
    """
    steps = steps or [min(record.before.frames, round(record.before.fps / record.after.fps))]
    counts = Counter(max(1, step) for step in steps)
    ((usual, count),) = counts.most_common(1)
    is_near = all(abs(step - usual) <= 1 for step in counts)
    is_rare = len(steps) - count <= len(steps) // _STEPS_FOR_AN_ODD_ONE
    return stride % usual == 0 and is_near and is_rare


def frames_within(times: Sequence[float], item: Stretch) -> tuple[int, int]:
    """Return the start and the stop of the indices of the frame `times` that lie within an item."""
    first = bisect_left(times, item.start - LISTED_PRECISION)
    return first, bisect_left(times, item.end - LISTED_PRECISION)


def _packed_names(source: str, output: str) -> str:
    """Join two names, with the stem that they share stored once."""
    shared = len(stem) if output.startswith(stem := source.rpartition(".")[0]) else 0
    return f"{source[:shared]}\0{source[shared:]}\0{output[shared:]}"


class Outputs:
    """A corpus's successful records, numbered from 0 in the manifest's order.

    With the `stride` of a clip sampler, it also keeps the source frame number of each output frame.
    The functions in `also` get each record too, so that the manifest is read once.
    """

    def __init__(
        self,
        corpus: Corpus,
        stride: int | None,
        *,
        for_list: bool = False,
        also: Sequence[Callable[[Done], None]] = (),
    ) -> None:
        self.out, self._layout, self._names = corpus.out, corpus.layout, Texts()
        self._frames, self._bytes, self._offsets = array("i"), array("q"), array("q")
        self._hashes, self._rates, self._starts = array("I"), array("d"), array("d")
        self._is_stamped, self._uneven_times = array("b"), Blobs()
        self._durations, self._cuts, self._source_counts = array("d"), array("d"), array("i")
        # Where every frame is kept, a frame's place in its outputs serves as its number.
        self._steps = Blobs() if stride and corpus.recipe.rate else None
        self._stride, self._keeps_strides = stride or 1, array("b")
        self._tar_name_lengths = array("H")
        self.is_local = self.out.is_local
        self._fetches: dict[tuple[Callable[[int], Any], int], Future[Any]] = {}
        self._connected_in: int | None = None
        """The id of the process that last fetched a batch, and so has a connection to the store."""
        self.firsts: dict[str, int] = {}
        """With `for_list`, the number of each source's first output, until the list is read."""
        self._counts = array("i")
        self.failed: list[Record] = []
        self.has_new_names = False
        for record in corpus.unmixed_records():
            if not isinstance(record, Done):
                self.failed += [record] * for_list
                continue
            source, at = record.source_name, len(self._frames)
            self._add(source, record)
            for add in also:
                add(record)
            if for_list:
                self._counts.append(0)
                self._counts[self.firsts.setdefault(source, at)] += 1

    def __len__(self) -> int:
        return len(self._frames)

    def _add(self, source: str, record: Done) -> None:
        output, after = record.output_name, record.after
        self.has_new_names |= output != source
        self._names.append(source if output == source else _packed_names(source, output))
        self._frames.append(after.frames)
        self._bytes.append(after.bytes)
        self._hashes.append(int((after.sha256 or "0")[:8], 16))
        self._rates.append(after.fps)
        self._durations.append(record.before.duration)
        self._source_counts.append(record.before.frames)
        times = frame_times(record)
        self._starts.append(times.start)
        self._is_stamped.append(times.rate is None)
        self._uneven_times.append(array("d", times.uneven).tobytes() if times.uneven else b"")
        if self._steps:  # The steps between frames repeat, and so shrink to a few bytes.
            shown = source_frames(record)
            steps = array("i", map(sub, shown, [0, *shown]))
            self._steps.append(zlib.compress(steps, 1))
            self._keeps_strides.append(_keeps_strides(steps[1:], self._stride, record))
        if record.span:
            self._cuts.extend((*record.span, record.start_offset or 0))
        if self._layout.keeps_tars:
            if record.output_offset and archive_kind(record.archive_name) != "tar":
                raise UsageError(f"{output} is in a compressed tar, which is read only in order")
            self._offsets.append(record.output_offset or 0)
            self._tar_name_lengths.append(len(record.archive_name))

    def names(self, at: int) -> tuple[str, str]:
        """Return the names of a record's source and of its output."""
        stem, *ends = self._names[at].split("\0")
        return (stem + ends[0], stem + ends[1]) if ends else (stem, stem)

    def of_source(self, first: int) -> range:
        """Return the numbers of a source's outputs, given one of the `firsts`."""
        return range(first, first + self._counts[first])

    def spans(self, numbers: range) -> Spans:
        """Return the spans of one source's outputs. A whole video has one, from 0 to its end."""
        cuts = self._cuts[3 * numbers.start : 3 * numbers.stop]
        return Spans(
            zip(cuts[::3], cuts[1::3], strict=True) if cuts else [(0, self.duration(numbers))]
        )

    def stretches(self, numbers: range, spans: Spans, segment: Span | None) -> list[Stretch]:
        """Return the items that a row's segment means among one source's outputs, if any."""
        offset = self._cuts[3 * numbers.start + 2] if self._cuts else 0
        found = self._layout.stretches(segment, spans, self.duration(numbers), offset)
        items = [
            Stretch(numbers[first], numbers.start + stop, *times) for first, stop, *times in found
        ]
        if self._layout.recipe.spacing == "rate":
            return items
        # Frames that are chosen by number lie far apart, and the first may come after a segment.
        return [each for each in items if range(*frames_within(self.times(each.first), each))]

    def duration(self, numbers: range) -> float:
        """Return the length in seconds of the source of these outputs."""
        return self._durations[numbers.start]

    def frame_count_error(self, at: int, count: int) -> float:
        """Return the factor by which a number differs from a source's count of frames.

        It is 1 for a number within two frames of that count, and for the output's count.
        """
        total = self._source_counts[at]
        if count == self._frames[at] or abs(count - total) <= 2:
            return 1
        return max(count, total) / max(1, min(count, total))

    def check_kept(self, items: Iterable[Stretch]) -> None:
        """Raise UsageError if an item's outputs lack source frames that its clips would take."""
        for item in items if 0 in self._keeps_strides else ():
            for at in range(item.first, item.stop):
                if not self._keeps_strides[at]:
                    raise UsageError(
                        f"clip:NxS counts source frames, but at {self._rates[at]:.4g} fps the "
                        f"corpus lacks some of those of {self.names(at)[0]}. Compress with "
                        "profile='action', which keeps every frame, or for chunks at the "
                        "sources' fps; or take uniform:N or random:N"
                    )

    def rate(self, at: int) -> float:
        return self._rates[at]

    def times(self, at: int, files: Files | None = None) -> Sequence[float]:
        """Return the time in the source of each frame of an output, in seconds."""
        rate = None if self._is_stamped[at] else self._rates[at]
        uneven = array("d", self._uneven_times[at])
        times = FrameTimes(self._frames[at], self._starts[at], rate, uneven)
        return times.seconds(partial(self._timestamps, at, {} if files is None else files))

    def _timestamps(self, at: int, files: Files) -> list[float]:
        with self._errors_of(at):
            return read_timestamps(self._video(at, files))

    def source_frames(self, first: int, stop: int) -> Sequence[int]:
        """Return the source frame number of each frame in these consecutive outputs.

        Without a `stride`, the frames are just counted from 0.
        """
        if not self._steps:
            return range(sum(self._frames[first:stop]))
        steps = (array("i", zlib.decompress(self._steps[at])) for at in range(first, stop))
        return [number for output_steps in steps for number in accumulate(output_steps)]

    @contextmanager
    def fetching(self, wanted: Iterable[int], *more: Callable[[int], Any]) -> Iterator[None]:
        """Fetch these outputs from an object store on a few threads, for reads within the block.

        Each function in `more` is called for them as well, and its results await `fetched`.
        """
        with ThreadPoolExecutor(REQUESTS_AT_ONCE, "vidprep-fetch") as threads:
            try:
                for at, function in product(dict.fromkeys(wanted), (self._fetch, *more)):
                    self._fetches[function, at] = fetch = threads.submit(function, at)
                    if self._connected_in != os.getpid():  # Or each thread would make a client.
                        wait([fetch])
                        self._connected_in = os.getpid()
                yield
            finally:
                self._fetches = {}
                threads.shutdown(cancel_futures=True)

    def fetched(self, function: Callable[[int], T], at: int) -> T:
        """Return a function's result for an output, which `fetching` may have got already."""
        with self._errors_of(at):
            fetch = self._fetches.get((function, at))
            return cast(T, fetch.result()) if fetch else function(at)

    def _video(self, at: int, files: Files) -> Input:
        if at not in files:
            fetch = self._fetches.get((self._fetch, at))
            files[at] = fetch.result() if fetch else self._fetch(at)
        return files[at]

    def _fetch(self, at: int) -> Input:
        """Return an output's local path, its checked bytes, or if it is large a way to open it."""
        name, size = self.names(at)[1], self._bytes[at]
        offset = self._offsets[at] if self._offsets else 0
        if not offset and (path := self.out.local_path(name)):
            if (found := os.path.getsize(path)) != size:
                raise VideoError("bad-output", f"it has {found:,} bytes, and should have {size:,}")
            return path
        file = name[: self._tar_name_lengths[at]] if offset else name

        def read_range(start: int, end: int) -> bytes:
            return self.out.read_range(file, offset + start, offset + end)

        if size > WHOLE_FILE:
            head = b"" if self.is_local else read_range(0, BLOCK)
            return partial(ranged_file, read_range, size, head)
        data = read_range(0, size)
        if int(hashlib.sha256(data).hexdigest()[:8], 16) != self._hashes[at]:
            raise VideoError("bad-output", "its hash differs from the manifest's")
        return data

    def read_sound(self, files: Files, at: int, start: float, count: int, rate: int) -> Waveform:
        with self._errors_of(at):
            return read_sound(self._video(at, files), start, count, rate)

    def read(self, files: Files, at: int, numbers: list[int], cropping: Croppings) -> Pixels:
        with self._errors_of(at):
            try:
                return read_output(self._video(at, files), numbers, cropping)
            except IndexError:
                raise VideoError("bad-output", "it has fewer frames than its record") from None

    @contextmanager
    def _errors_of(self, at: int) -> Iterator[None]:
        """Turn an error in the block into a VideoError that names the output which it is about."""
        try:
            yield
        except (VideoError, OSError) as error:
            path = f"{self.out}/{self.names(at)[1]}"
            kind = ReadError.of(error, path).kind if isinstance(error, OSError) else error.kind
            raise VideoError(kind, f"{path}: {cause(error)}") from None
