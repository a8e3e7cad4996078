"""`Clips`, a dataset over a compressed corpus that a DataLoader's workers can share."""

import multiprocessing.context
import multiprocessing.sharedctypes
import operator
import random
from bisect import bisect_left, bisect_right
from itertools import accumulate, chain, groupby
from typing import Any, SupportsIndex

import numpy as np

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import LISTED_PRECISION, Stretch
from vidprep.errors import UsageError, VideoError, logger
from vidprep.lists.listing import Column, Listed, StartColumn, listing_from
from vidprep.loading.items import ListedItems
from vidprep.loading.outputs import Outputs
from vidprep.readers.cropping import Cropping
from vidprep.readers.samplers import DEFAULT_SAMPLER, parse_sampler
from vidprep.settings import at_least, checked, unknown_name_error
from vidprep.storage.locations import Location
from vidprep.text import escape_if_needed

_ON_ERROR = ("raise", "replace")
# If so many in a row are bad, the fault is the storage's and not a file's.
_REPLACEMENTS = 32


class Clips:
    """A map-style dataset over a compressed corpus, for torch's DataLoader. It needs no torch.

    An item is a dict. `frames` is uint8 RGB of the shape `[N, H, W, 3]`, `source` names the video,
    and `times` holds each frame's time in the source, in seconds.
    """

    def __init__(
        self,
        out: Location | None = None,
        *,
        sampler: str = DEFAULT_SAMPLER,
        size: int | tuple[int, int] | None = None,
        crop: str | None = None,
        seed: int = 0,
        on_error: str = "raise",
        list: Listed | None = None,
        column: Column | None = None,
        start_column: StartColumn | None = None,
        end_column: Column | None = None,
        segments_column: Column | None = None,
        strip_prefix: str | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
    ) -> None:
        """Index a corpus. The arguments after `list` are those of `compress`.

        Args:
            out: The corpus, as a folder or a URL. The default is the one in the current folder.
            sampler: "uniform:N" spreads N frames evenly, "random:N" takes one from each of N equal
                parts, and "clip:NxS" takes N at a stride of S source frames from a random start.
                "fps:R" and "all" give items of different lengths.
            size: The side of a square, or a height and a width. The default is the file's own.
            crop: The box that is scaled to `size`, the same for all frames of an item. It is the
                largest of that shape, at the "center" (the default) or at "random"; or one of a
                random area and aspect, for "random-resized".
            seed: With the epoch and an item's index, it fixes the item's frames and its box.
            on_error: For a file that has gone bad, "raise" a VideoError, or "replace" the item by
                another. Each item then counts the bad ones before it in `replaced`.
            list: A list or annotation file, or names or rows in memory. There is then an item for
                each row, with the row's other fields, and within its `start` and `end` in seconds.
                With `start_column=False`, those two are plain fields.
        """
        self._sampler, self._cropping = parse_sampler(sampler), Cropping.checked(size, crop)
        checked("seed", seed, int, "a whole number")
        if on_error not in _ON_ERROR:
            raise unknown_name_error("on_error", str(on_error), _ON_ERROR)
        listing, corpus = listing_from(locals()), Corpus(out)
        self._outputs = Outputs(corpus, needs_source_frames=self._sampler.kind == "clip")
        if not self._outputs:
            raise UsageError(f"{corpus.out} holds no compressed video")
        self._listed = ListedItems(corpus, self._outputs, listing) if listing else None
        self._seed, self._replaces = seed, on_error == "replace"
        # In shared memory, so that workers which outlive an epoch hear of the next.
        self._epoch = multiprocessing.sharedctypes.RawValue("q", 0)

    def set_epoch(self, epoch: int) -> None:
        """Give every item new random frames and a new box. Call it before each epoch."""
        at_least(0, epoch=epoch)
        self._epoch.value = operator.index(epoch)

    def __getstate__(self) -> dict[str, Any]:
        is_for_worker = multiprocessing.context.get_spawning_popen() is not None
        return vars(self) if is_for_worker else vars(self) | {"_epoch": self._epoch.value}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(epoch := state["_epoch"], int):
            self._epoch = multiprocessing.sharedctypes.RawValue("q", epoch)

    def __len__(self) -> int:
        return len(self._listed or self._outputs)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        if not -len(self) <= (at := operator.index(index)) < len(self):
            raise IndexError(f"the dataset has the items 0 to {len(self) - 1}, not {at}")
        at %= len(self)
        seed, replaced = f"{self._seed} {self._epoch.value} {at}", 0
        while True:
            try:
                item = self._read(at, seed)
            except VideoError as error:
                if not self._replaces or replaced == _REPLACEMENTS:
                    raise
                logger.warning("%s; another item takes its place", error)
                replaced += 1
                step = random.Random(f"{seed} {replaced}").randrange(1, max(2, len(self)))
                at = (at + step) % len(self)
            else:
                return item | {"replaced": replaced} if self._replaces else item

    def _pick(self, item: Stretch, times: list[float], seed: str) -> list[int]:
        """Return the sampled frames, by their places among all frames of an item's outputs."""
        first, stop = (
            bisect_left(times, each - LISTED_PRECISION) for each in (item.start, item.end)
        )
        if first == stop:  # No frame begins in so short a stretch, so take the one on screen.
            first, stop = max(0, first - 1), max(1, first)
        shown = self._outputs.source_frames(item.first, item.stop)[first:stop]
        picks = self._sampler.pick(shown, self._outputs.rate(item.first), seed)
        return [first + number for number in picks.after]

    def _read(self, index: int, seed: str) -> dict[str, Any]:
        outputs, cropping = self._outputs, self._cropping.with_seed(f"{seed} box")
        item = self._listed[index] if self._listed else Stretch(index, index + 1)
        at = item.first
        try:
            own = [outputs.times(each) for each in range(item.first, item.stop)]
            times, edges = [*chain(*own)], [0, *accumulate(map(len, own))]
            picks = self._pick(item, times, seed)
            parts = []
            for part, places in groupby(picks, lambda place: bisect_right(edges, place) - 1):
                at = item.first + part
                parts.append(outputs.read(at, [place - edges[part] for place in places], cropping))
        except (VideoError, OSError) as error:
            raise outputs.error(at, error) from None
        return {
            "frames": parts[0] if len(parts) == 1 else np.concatenate(parts),
            "source": escape_if_needed(outputs.names(at)[0]),
            "times": np.array([times[place] for place in picks]),
            **(self._listed.fields(index) if self._listed else {}),
        }
