"""Folders of numbered images, each of which is one video."""

import math
import pickle
import re
import statistics
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

from vidprep.settings import option
from vidprep.sources.file_types import (
    FRAME_EXTENSIONS,
    is_excluded,
    is_image,
    is_video,
    without_extension,
)
from vidprep.sources.source import Problem, Source, SourceRoot
from vidprep.storage.store import Folder, Stat

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_SPARSE_RATE = 2
_TIME_UNITS = (1, 10**3, 10**6, 10**9)
Image = tuple[str, int, float, int, int, int | None]
"""An image's file name, size and mtime, and its place and CRC in an archive as in a Source."""
Found = Source | Problem


def _pieces(name: str) -> list[str]:
    """Split an image's name, less its folder and extension, into text and numbers in turn."""
    return _NUMBER.split(name.rpartition("/")[2].rpartition(".")[0])


def pattern_of(name: str) -> str | None:
    """Return what an image shares with the others of its sequence, or None if it has no number."""
    if is_image(name) and len(pieces := _pieces(name)) > 1:
        return "#".join(pieces[::2])
    return None


def is_frame(name: str, root: SourceRoot) -> bool:
    """Tell whether a file may be one frame of a video."""
    is_taken = root.frame_rate and name.lower().endswith(FRAME_EXTENSIONS)
    return bool(is_taken and pattern_of(name)) and not is_excluded(name, root.exclude)


def _numbers_in(texts: Sequence[str], rate: float) -> list[Sequence[int | Fraction]]:
    """Parse the same number of each name: as a decimal time, or as two numbers around a dot."""
    before, _, after = zip(*(text.partition(".") for text in texts), strict=True)
    wholes, ends = [*map(int, before)], [*map(int, after)] if all(after) else [0]
    is_count = len(set(wholes)) == 1 and max(ends) - min(ends) == len(texts) - 1  # `shot1.001`
    if rate in _TIME_UNITS and len(set(after)) > 1 and not is_count:
        return [[*map(Fraction, texts)]]
    return [wholes, ends]


def image_numbers(names: Sequence[str], rate: float) -> Sequence[int | Fraction] | None:
    """Return each name's first number that varies, or None unless they are one sequence."""
    if len(patterns := {*map(pattern_of, names)}) != 1 or None in patterns:
        return None
    places = zip(*(_pieces(name)[1::2] for name in names), strict=True)
    read = (numbers for texts in places for numbers in _numbers_in(texts, rate))
    numbers = next((each for each in read if len(set(each)) > 1), [])
    return numbers if len(set(numbers)) == len(names) else None


def _doubts(numbers: Sequence[int | Fraction], rate: Fraction) -> dict[str, str]:
    """Return the warnings for a folder's sorted numbers, each with its message."""
    steps = [after - before for before, after in pairwise(numbers)]
    step, doubts = Fraction(statistics.median_low(steps)), {}
    if rate / step < _SPARSE_RATE:
        other = Fraction(30) if step == 1 else rate
        doubts["sparse-images"] = (
            f"its numbers rise by {float(step):.10g}, so {option('frame_folders', str(rate))} "
            f"gives {float(rate / step):.3g} images a second; for {float(other):g} a second, give "
            + option("frame_folders", f"{float(other * step):.10g}")
        )
    is_even = min(steps) == 1 or 2 * sum(10 * abs(s - step) <= step for s in steps) >= len(steps)
    if is_even and 2 * max(steps) > 3 * step:
        before = numbers[steps.index(max(steps))]
        shown = before if isinstance(before, int) else float(before)
        doubts["missing-images"] = f"it lacks images, as after {shown}"
    return doubts


def _packed(value: Any) -> bytes:
    """Return a value in few bytes, since one archive may hold millions of images."""
    return zlib.compress(pickle.dumps(value), 1)


def _unpacked(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))


def _as_image(file: Source) -> Image:
    name = file.name.rpartition("/")[2]
    return name, file.size, file.mtime or 0, file.position, file.header_position, file.crc


def _as_file(image: Image, prefix: str, like: Source) -> Source:
    name, size, mtime, position, header_position, crc = image
    archive = like.kind, like.archive, like.archive_mtime, like.archive_size
    return Source(
        prefix + name, size, mtime, False, *archive, position, header_position, crc, like.namesakes
    )


class ImageSequence:
    """The images of a Source that is a folder of frames, in the order of their numbers."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.rate: Fraction
        self.numbers: list[int | Fraction]
        self.rate, self._prefix, self.numbers, self._images = _unpacked(source.images)

    def file(self, index: int) -> Source:
        return _as_file(self._images[index], self._prefix, self._source)

    def in_stored_order(self) -> list[int]:
        """Return the images' indices in the order in which their archive has them."""
        return sorted(range(len(self._images)), key=lambda index: self._images[index][3])

    def offsets(self) -> dict[int, int]:
        """Return each image's offset by its index, if all are joined in their stored order."""
        offsets, offset = {}, 0
        for index in self.in_stored_order():
            offsets[index], offset = offset, offset + self._images[index][1]
        return offsets


def _divide(images: list[Image]) -> tuple[list[Image], list[Image]]:
    """Return a folder's frames, and the images whose pattern of name no other image shares."""
    by_pattern: dict[str | None, list[Image]] = {}
    for image in images:
        by_pattern.setdefault(pattern_of(image[0]), []).append(image)
    frames = [image for group in by_pattern.values() if len(group) > 1 for image in group]
    return frames, [group[0] for group in by_pattern.values() if len(group) == 1]


def _video_of(frames: list[Image], prefix: str, like: Source, root: SourceRoot) -> Found:
    """Return the video of these images in the folder `prefix`, or why there is none."""
    name = prefix[:-1] or root.whole.parent_and_name()[1]
    names = [image[0] for image in frames]
    if (numbers := image_numbers(names, float(root.frame_rate or 0))) is None:
        first, last = min(names), max(names)
        glob = f"{_pieces(first)[0]}*" if _pieces(first)[0] != _pieces(last)[0] else "GLOB"
        return Problem(
            name,
            "several-sequences",
            f"its images, from {first} to {last}, are not one sequence with one of each number; "
            f"leave out the others, as with {option('exclude', glob)}"
            + (f", or for seconds give {option('frame_folders', 1)}" * (first.count(".") > 1)),
        )
    ordered = sorted(zip(numbers, frames, strict=True))
    numbers, frames = [number for number, _ in ordered], [image for _, image in ordered]
    listing = repr((str(root.frame_rate), [(each[0], each[1], each[5]) for each in frames]))
    return replace(
        like,
        name=name,
        size=sum(image[1] for image in frames),
        # The mean mtime changes with any one image, whereas the latest may not.
        mtime=like.archive_mtime or math.fsum(image[2] for image in frames) / len(frames),
        is_video=True,
        position=min(image[3] for image in frames),
        crc=zlib.crc32(listing.encode(errors="backslashreplace")),
        images=_packed((root.frame_rate, prefix, numbers, frames)),
        doubts=_doubts(numbers, root.frame_rate or Fraction(1)),
    )


class FrameGatherer:
    """The images of folders that are still being listed, or of a whole archive."""

    def __init__(self, root: SourceRoot) -> None:
        self._root = root
        self._runs: dict[str, list[bytes]] = {}
        """Each folder's images, packed in the runs in which they came. Keys end in a slash."""
        self._like: Source | None = None
        """One of the images, which says what archive they are all in."""
        self._prefix, self._run = "", list[Image]()
        self.video_stems: set[str] = set()
        """Videos' names less their extensions. An image of such a name is a side file."""

    def add(self, file: Source) -> None:
        prefix = file.name[: file.name.rfind("/") + 1]
        if prefix != self._prefix:
            self._end_run()
        self._prefix, self._like = prefix, file
        self._run.append(_as_image(file))

    def add_listed(self, folder: Folder, names: Iterable[str]) -> None:
        """Add these images of a listing. A deleted image counts as empty, and so as damaged."""
        store = self._root.store
        for name in names:
            stat = folder.stats.get(name) or store.stat(folder.prefix + name) or Stat(0, 0)
            self.add(Source(folder.prefix + name, *stat))

    def _end_run(self) -> None:
        if self._run:
            self._runs.setdefault(self._prefix, []).append(_packed(self._run))
            self._run = []

    def drop_unfinished(self) -> None:
        """Forget the folders that may have more images behind the damage in their archive."""
        self._end_run()
        is_mixed = any(len(runs) > 1 for runs in self._runs.values())
        for prefix in [*self._runs]:
            if is_mixed or self._prefix.startswith(prefix):
                del self._runs[prefix]

    def finish(self, listing: str | None = None) -> Iterator[Found]:
        """Yield the video of each folder, and then their other images.

        The folder `listing`, whose files come next, and those above it are left for later.
        """
        prefixes = *self._runs, self._prefix
        ended = [each for each in prefixes if not (listing or "").startswith(each)]
        if listing is not None and not ended:
            return
        self._end_run()
        like, others = self._like, list[tuple[str, bytes]]()
        for prefix in dict.fromkeys(self._runs if listing is None else ended):
            images = [image for run in self._runs.pop(prefix, ()) for image in _unpacked(run)]
            candidates = [
                each
                for each in images
                if without_extension(prefix + each[0]) not in self.video_stems
            ]
            frames, lone = _divide(candidates)
            if like and frames:
                yield _video_of(frames, prefix, like, self._root)
            if len(frames) < len(images):
                others.append((prefix, _packed([*lone, *set(images).difference(candidates)])))
        for prefix, packed in others:
            assert like
            yield from (_as_file(image, prefix, like) for image in _unpacked(packed))


def with_frame_folders(members: Iterable[Found | None], root: SourceRoot) -> Iterator[Found | None]:
    """Yield an archive's members, with its folders of frames at the end in place of the images."""
    gatherer = FrameGatherer(root)
    for member in members:
        if isinstance(member, Source) and not member.is_video and is_frame(member.name, root):
            gatherer.add(member)
            continue
        if isinstance(member, Source) and member.is_video:
            gatherer.video_stems.add(without_extension(member.name))
        elif isinstance(member, Problem) and member.kind == "damaged-archive":
            gatherer.drop_unfinished()
        yield member
    yield from gatherer.finish()


def frames_among(folder: Folder, root: SourceRoot) -> Iterator[str]:
    """Yield the files in a listing that may be frames. A video's thumbnail is not a frame."""
    if not root.frame_rate:
        return
    stems = {without_extension(name) for name in folder.files if is_video(name)}
    for name in folder.files:
        is_side_file = name.startswith(".") or (stems and without_extension(name) in stems)
        if not is_side_file and is_frame(folder.prefix + name, root):
            yield name


def frame_folder(root: SourceRoot, name: str) -> Found | None:
    """Return the folder of frames of this name, outside any archive, or None if there is none."""
    is_root = name == root.whole.parent_and_name()[1] and not root.only
    prefixes = [f"{name}/", ""] if is_root else [f"{name}/"]
    for prefix in prefixes if root.frame_rate else ():
        gatherer = FrameGatherer(root)
        for listing in (root.store.child(name) if prefix else root.store).walk():
            if listing.prefix and root.store.is_local:
                break
            if not listing.prefix:
                folder = replace(listing, prefix=prefix)
                gatherer.add_listed(folder, frames_among(folder, root))
        for found in gatherer.finish():
            if found.name == name:
                return found
    return None
