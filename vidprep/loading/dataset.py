"""`Clips`, a dataset over a compressed corpus that a DataLoader's workers can share."""

import multiprocessing.context
import multiprocessing.sharedctypes
import operator
import random
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, SupportsIndex

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import Stretch
from vidprep.errors import UsageError, VideoError, logger
from vidprep.lists.listing import Column, Listed, StartColumn, listing_from
from vidprep.loading.class_folders import ClassFolders
from vidprep.loading.draws import Draws
from vidprep.loading.items import ListedItems
from vidprep.loading.labels import ITEM_KEYS
from vidprep.loading.outputs import Files, Outputs
from vidprep.loading.side_files import SideFileTexts
from vidprep.loading.sound import Sound
from vidprep.loading.views import parse_views
from vidprep.readers.cropping import Cropping
from vidprep.readers.samplers import DEFAULT_SAMPLER, parse_sampler
from vidprep.settings import at_least, check_callback, checked, unknown_name_error
from vidprep.storage.locations import Location
from vidprep.text import escape_if_needed

_ON_ERROR = ("raise", "replace")
# If this many items in a row are bad, the storage is at fault, and not a file.
_REPLACEMENTS = 32
# The files of this many items are fetched together, and held in memory. An item with more files
# is not fetched ahead, since its draw may need only a few of its chunks.
_ITEMS_AHEAD, _FILES_OF_AN_ITEM = 32, 3


def _check_keys_are_free(keys: list[str], taken: list[str]) -> None:
    for key in (key for key in keys if key in taken):
        raise UsageError(f"an item would have the key {key!r} twice; rename that field or file")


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
        crop_scale: tuple[float, float] | None = None,
        max_frames: int | None = None,
        num_clips: int | None = None,
        views: str | None = None,
        audio: int | None = None,
        audio_seconds: float | None = None,
        side_files: str | Sequence[str] = (),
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
            crop_scale: The least and the most of the area that a "random-resized" box has.
            max_frames: With "fps:R" or "all", at most this many of those frames, spread from first
                to last. `frames` and `times` are padded with zeros, and `mask` marks the real ones.
            num_clips: The draws in one item, each with its own frames and box. `frames` is
                then `[K, N, H, W, 3]` and `times` `[K, N]`.
            views: Fixed clips times crops for evaluation, such as "10x3", or "1x1" for the centre.
                `frames` is then `[views, N, H, W, 3]` and `times` `[views, N]`, clip by clip.
            audio: A sample rate. `audio` is then the mono sound of a dense clip's own stretch, or
                else of the item's, and `audio_length` counts its real samples.
            audio_seconds: The sound is cut, or padded with zeros, to this length.
            side_files: Endings such as "txt". Each is a key for the text of that side file.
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
        # Subclasses often define `_transform` or `_labels`, hence the two underscores.
        frames, cropping = parse_sampler(sampler), Cropping.checked(size, crop, resize, crop_scale)
        fixed = None if views is None else parse_views(views, frames, cropping)
        self.__draws = Draws(frames, cropping, fixed, num_clips, max_frames)
        if audio is None and audio_seconds is not None:
            raise UsageError("audio_seconds needs a sample rate, such as audio=16000")
        checked("seed", seed, int | None, "a whole number")
        check_callback("transform", transform)
        if on_error not in _ON_ERROR:
            raise unknown_name_error("on_error", str(on_error), _ON_ERROR)
        if labels is not None and str(labels) != "folder":
            raise UsageError(f"labels must be 'folder', not {labels!r:.60}; a file goes in `list`")
        listing, corpus = listing_from(locals()), Corpus(out)
        # Views start at any frame, and a random clip may start at one that was kept.
        stride = (1 if views else frames.stride) if frames.kind == "clip" else None
        self.__sound = None if audio is None else Sound(corpus, audio, audio_seconds)
        self.__sides = SideFileTexts(corpus, side_files) if side_files else None
        also = [each.add for each in (self.__sound, self.__sides) if each]
        self._outputs = Outputs(corpus, stride, for_list=bool(listing), also=also)
        if not self._outputs:
            raise UsageError(f"{corpus.out} holds no compressed video")
        self._listed = ListedItems(corpus, self._outputs, listing) if listing else None
        self.__count = len(self._listed or self._outputs)
        added = [*["mask"] * bool(max_frames), *["audio", "audio_length"] * bool(audio)]
        taken = [*ITEM_KEYS, *["label"] * bool(labels), *added]
        if self.__sides:
            self.__sides.check([self._stretch(at).first for at in range(self.__count)])
            added += self.__sides.keys
            _check_keys_are_free(self.__sides.keys, taken)
        _check_keys_are_free(added, self._listed.keys if self._listed else [])
        if frames.amount > 1:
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

    def _from_zero(self, index: SupportsIndex) -> int:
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
        are_numbers = (isinstance(at, SupportsIndex) for at in indices)
        if self._outputs.is_local or len(self) != self.__count or not all(are_numbers):
            return [self[index] for index in indices]
        items = []
        for start in range(0, len(indices), _ITEMS_AHEAD):
            group = indices[start : start + _ITEMS_AHEAD]
            files = (range(*self._stretch(self._from_zero(index))[:2]) for index in group)
            few = chain(*(each for each in files if len(each) <= _FILES_OF_AN_ITEM))
            with self._outputs.fetching(few, *([self.__sides.read] if self.__sides else [])):
                items += [self[index] for index in group]
        return items

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        at, count, replaced = self._from_zero(index), self.__count, 0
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

    def _read(self, index: int, seed: str) -> dict[str, Any]:
        item, outputs, draws, files = self._stretch(index), self._outputs, self.__draws, Files()
        fields = draws.read(outputs, files, item, seed)
        if self.__sound:
            stride = draws.sampler.stride if draws.sampler.kind == "clip" else None
            read = partial(outputs.read_sound, files)
            fields |= self.__sound.fields(item, fields["times"], stride, read)
        if not (draws.views or draws.num_clips):
            fields = {key: rows[0] for key, rows in fields.items()}
        return {
            "frames": fields.pop("frames"),
            "source": escape_if_needed(outputs.names(item.first)[0]),
            **fields,
            **(outputs.fetched(self.__sides.read, item.first) if self.__sides else {}),
            **(self._listed.fields(index) if self._listed else {}),
            **({"label": self.__labels[index]} if self.__labels else {}),
        }
