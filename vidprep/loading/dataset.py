"""`Clips`, a dataset over a compressed corpus that a DataLoader's workers can share."""

import multiprocessing.context
import multiprocessing.sharedctypes
import operator
import random
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, groupby
from typing import Any, SupportsIndex

import numpy as np

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import LISTED_PRECISION, Stretch
from vidprep.errors import UsageError, VideoError, logger
from vidprep.lists.listing import Column, Listed, StartColumn, listing_from
from vidprep.loading.class_folders import ClassFolders
from vidprep.loading.items import ListedItems
from vidprep.loading.outputs import Outputs
from vidprep.loading.views import parse_views
from vidprep.readers.cropping import Cropping
from vidprep.readers.frame_reader import Pixels
from vidprep.readers.samplers import DEFAULT_SAMPLER, parse_sampler
from vidprep.settings import at_least, check_callback, checked, unknown_name_error
from vidprep.storage.locations import Location
from vidprep.text import escape_if_needed

_ON_ERROR = ("raise", "replace")
# If so many in a row are bad, the fault is the storage's and not a file's.
_REPLACEMENTS = 32
# So many items' files are fetched together, and held in memory. One of many chunks needs few.
_ITEMS_AHEAD, _FILES_OF_AN_ITEM = 32, 3


class Clips:
    """A map-style dataset over a compressed corpus, for torch's DataLoader. It needs no torch.

    An item is a dict. `frames` is uint8 RGB of the shape `[N, H, W, 3]`, `source` names the video,
    and `times` holds each frame's time in the source, in seconds.
    """

    classes: list[str]
    """With `labels="folder"`, the class folders' names, in the order of their labels."""
    class_to_idx: dict[str, int]
    """With `labels="folder"`, the label of each class folder, by its name."""

    def __init__(
        self,
        out: Location | None = None,
        *,
        sampler: str = DEFAULT_SAMPLER,
        size: int | tuple[int, int] | None = None,
        resize: int | None = None,
        crop: str | None = None,
        views: str | None = None,
        labels: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        seed: int | None = None,
        on_error: str = "raise",
        list: Listed | None = None,
        column: Column | None = None,
        start_column: StartColumn | None = None,
        end_column: Column | None = None,
        segments_column: Column | None = None,
        time_unit: str | None = None,
        frame_rate: float | str | Sequence[float] | None = None,
        one_based: bool = False,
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
            resize: The box is cut as if from frames with this short side, as 224 is from 256.
            crop: The box that is scaled to `size`, the same for all frames of an item. It is the
                largest of that shape, at the "center" (the default) or at "random"; or one of a
                random area and aspect, for "random-resized".
            views: Fixed clips times crops for evaluation, such as "10x3", or "1x1" for the centre.
                `frames` is then `[views, N, H, W, 3]` and `times` `[views, N]`, clip by clip.
            labels: With "folder", each item's `label` is the index of its class folder.
            transform: A function of an item's frames, whose result takes their place.
            seed: With the epoch and an item's index, it fixes the item's frames and its box.
                Without it, each draw is new, and comes from Python's `random`.
            on_error: For a file that has gone bad, "raise" a VideoError, or "replace" the item by
                another. Each item then counts the bad ones before it in `replaced`.
            list: A list or annotation file, or names or rows in memory. There is then an item for
                each row, with the row's other fields, and within its `start` and `end` in seconds.
                With `start_column=False`, those two are plain fields.
        """
        # Subclasses often have a `_transform` or `_labels` of their own, hence the two underscores.
        self._sampler, self._cropping = parse_sampler(sampler), Cropping.checked(size, crop, resize)
        self.__views = None if views is None else parse_views(views, self._sampler, self._cropping)
        checked("seed", seed, int | None, "a whole number")
        check_callback("transform", transform)
        if on_error not in _ON_ERROR:
            raise unknown_name_error("on_error", str(on_error), _ON_ERROR)
        if labels is not None and str(labels) != "folder":
            raise UsageError(f"labels must be 'folder', not {labels!r:.60}; a file goes in `list`")
        listing, corpus = listing_from(locals()), Corpus(out)
        # Views start at any frame, and a random clip may start at one that was kept.
        stride = 1 if views else self._sampler.stride
        self._outputs = Outputs(
            corpus, stride if self._sampler.kind == "clip" else None, is_listed=bool(listing)
        )
        if not self._outputs:
            raise UsageError(f"{corpus.out} holds no compressed video")
        self._listed = ListedItems(corpus, self._outputs, listing) if listing else None
        self.__count = len(self._listed or self._outputs)
        if self._sampler.amount > 1:
            self._outputs.check_kept(map(self._stretch, range(self.__count)))
        self.__labels = self._folder_labels(corpus) if labels else None
        self._seed, self._replaces, self.__transform = seed, on_error == "replace", transform
        # In shared memory, so that workers which outlive an epoch hear of the next.
        self._epoch = multiprocessing.sharedctypes.RawValue("q", 0)

    def _folder_labels(self, corpus: Corpus) -> "array[int]":
        """Set `classes` and `class_to_idx`, and return each item's label."""
        folders = ClassFolders(corpus.records())
        if folders.splits and not self._listed:
            raise UsageError(
                f"{corpus.out} holds the splits {' and '.join(folders.splits)}; give a `list` of "
                "one, or compress each into a folder of its own"
            )
        self.classes, self.class_to_idx = folders.classes, folders.class_to_idx
        sources = (self._outputs.names(self._stretch(at).first)[0] for at in range(self.__count))
        return folders.labels(sources)

    def set_epoch(self, epoch: int) -> None:
        """With a `seed`, give every item new random frames and a new box. Call it each epoch."""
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
        return self.__count

    def _place(self, index: SupportsIndex) -> int:
        """Return an index that may be negative as one from 0, or raise IndexError."""
        count = self.__count
        if not -count <= (at := operator.index(index)) < count:
            raise IndexError(f"the dataset has the items 0 to {count - 1}, not {at}")
        return at % count

    def _stretch(self, at: int) -> Stretch:
        return self._listed[at] if self._listed else Stretch(at, at + 1)

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[dict[str, Any]]:
        """Return a batch's items. From an object store, their files are fetched together."""
        # Each goes through `self[...]`, which a subclass may override, even for other indices.
        are_ours = len(self) == self.__count and all(
            isinstance(at, SupportsIndex) for at in indices
        )
        if self._outputs.is_local or not are_ours:
            return [self[index] for index in indices]
        items = []
        for start in range(0, len(indices), _ITEMS_AHEAD):
            group = indices[start : start + _ITEMS_AHEAD]
            files = (range(*self._stretch(self._place(index))[:2]) for index in group)
            with self._outputs.fetching(chain(*(f for f in files if len(f) <= _FILES_OF_AN_ITEM))):
                items += [self[index] for index in group]
        return items

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        at, count, replaced = self._place(index), self.__count, 0
        seed = f"{self._seed} {self._epoch.value} {at}"
        if self._seed is None:  # A DataLoader seeds `random` for each worker and epoch.
            seed = str(random.getrandbits(64))
        while True:
            try:
                item = self._read(at, seed)
                break
            except VideoError as error:
                if not self._replaces or replaced == _REPLACEMENTS:
                    raise
                logger.warning("%s; another item takes its place", error)
                replaced += 1
                at = (at + random.Random(f"{seed} {replaced}").randrange(1, max(2, count))) % count
        if self.__transform:
            item["frames"] = self.__transform(item["frames"])
        return item | {"replaced": replaced} if self._replaces else item

    def _pick(self, item: Stretch, times: list[float], seed: str) -> list[list[int]]:
        """Return each clip's frames, by their places among all frames of an item's outputs."""
        first, stop = (
            bisect_left(times, each - LISTED_PRECISION) for each in (item.start, item.end)
        )
        if first == stop:  # No frame begins in so short a stretch, so take the one on screen.
            first, stop = max(0, first - 1), max(1, first)
        shown = self._outputs.source_frames(item.first, item.stop)[first:stop]
        if not self.__views:
            picks = self._sampler.pick(shown, self._outputs.rate(item.first), seed)
            return [[first + number for number in picks.after]]
        clips = self.__views.frame_numbers(self._sampler, shown[-1] - shown[0] + 1)
        return [[first + bisect_right(shown, shown[0] + n) - 1 for n in clip] for clip in clips]

    def _frames(self, item: Stretch, edges: list[int], places: list[int], how: Cropping) -> Pixels:
        """Read frames by their places in an item's outputs, which begin at the places `edges`."""
        parts = [
            self._outputs.read(item.first + part, [place - edges[part] for place in own], how)
            for part, own in groupby(places, lambda place: bisect_right(edges, place) - 1)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _read(self, index: int, seed: str) -> dict[str, Any]:
        item = self._stretch(index)
        own = [self._outputs.times(each) for each in range(item.first, item.stop)]
        times, edges = [*chain(*own)], [0, *accumulate(map(len, own))]
        clips = self._pick(item, times, seed)
        stamps = np.array([[times[place] for place in clip] for clip in clips])
        if views := self.__views:
            distinct = sorted({*chain(*clips)})
            whole = self._frames(item, edges, distinct, self._cropping.uncropped())
            places = [[bisect_left(distinct, place) for place in clip] for clip in clips]
            frames, stamps = (
                views.cut(whole, places, self._cropping.size),
                stamps.repeat(views.crops, 0),
            )
        else:
            cropping = self._cropping.with_seed(f"{seed} box")
            frames, stamps = self._frames(item, edges, clips[0], cropping), stamps[0]
        return {
            "frames": frames,
            "source": escape_if_needed(self._outputs.names(item.first)[0]),
            "times": stamps,
            **(self._listed.fields(index) if self._listed else {}),
            **({"label": self.__labels[index]} if self.__labels else {}),
        }
