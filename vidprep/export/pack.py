"""`pack`, which writes a compressed corpus as WebDataset shards or as an LMDB."""

import hashlib
import io
import os
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vidprep import extras
from vidprep.corpus.corpus import Corpus
from vidprep.corpus.side_files import owning_stem, stem_in_out
from vidprep.errors import StorageError, UsageError, VidprepError
from vidprep.manifest.merge import read_records
from vidprep.media.description import has_signature
from vidprep.progress import Progress
from vidprep.settings import at_least, check_callback, option, unknown_name_error
from vidprep.sources.file_types import (
    enclosing_archives,
    enclosing_tar,
    is_video,
    sample_key,
    without_extension,
)
from vidprep.storage.locations import Location, is_same_place, lies_in, open_store
from vidprep.storage.own_files import HEADER, SNAPSHOT, remove_temporary_files
from vidprep.storage.store import Store
from vidprep.text import parse_bytes

_FORMATS = ("webdataset", "lmdb")
_OURS = re.compile(r"shard-\d{6,}\.tar|data\.mdb|lock\.mdb")
_TRANSACTION_BYTES = 64 << 20


@dataclass(slots=True)
class Sample:
    output: str
    size: int
    sha256: str | None
    stem: str
    """The stem that its side files' names begin with. The chunks of a video share one."""
    key: str | None = None
    """The WebDataset key that a video had in its tar, shared with its sample's other views."""
    side_files: dict[str, str] = field(default_factory=dict)
    """The name in OUT of each of the sample's side files, by its ending, such as `en.vtt`."""

    def shard_key(self) -> str:
        """Return the output's stem with its dots escaped, as WebDataset ends a key at the first."""
        folder, slash, base = without_extension(self.output).rpartition("/")
        return folder + slash + base.replace(".", "%2E")

    def lmdb_key(self) -> str:
        return without_extension(os.path.basename(self.output))

    def tar_members(self) -> Iterator[tuple[str, str]]:
        """Yield the name in a shard, and the name in OUT, of the video and of each side file."""
        yield f"{without_extension(self.output) if self.key else self.shard_key()}.mp4", self.output
        for ending, file in sorted(self.side_files.items()):
            yield file if self.key else f"{self.shard_key()}.{ending}", file

    def read(self, out: Store) -> bytes:
        data = out.read(self.output)
        if data is None or hashlib.sha256(data).hexdigest() != self.sha256:
            fate = "is missing;" if data is None else "has changed; delete it and"
            advice = "run compress again, or vidprep prune if its source is gone"
            raise VidprepError(f"{self.output} {fate} {advice}")
        return data


def _read_samples(
    out: Store, *, shuffle: bool, keeps_views: bool = False
) -> tuple[list[Sample], int]:
    """Return a sample for each output, and the number of failed records."""
    samples, failed = [], 0
    incomplete = (
        {sample_key(r.source_name) for r in read_records(out) if r.error} if keeps_views else set()
    )
    for record in read_records(out):
        is_view = keeps_views and not record.span and enclosing_tar(record.source_name)
        if is_view and sample_key(record.source_name) in incomplete:
            failed += 1
        elif (name := record.output_name) and record.after:
            key = sample_key(name) if is_view else None
            samples.append(
                Sample(name, record.after.bytes, record.after.sha256, stem_in_out(record), key)
            )
        else:
            failed += 1
    if shuffle:
        samples.sort(
            key=lambda sample: hashlib.sha256(os.fsencode(sample.key or sample.output)).digest()
        )
    return samples, failed


def _attach_side_files(out: Store, samples: list[Sample]) -> None:
    """Give each sample the files in OUT that belong to its video.

    In WebDataset, `a.txt` with no `a.mp4` also belongs to each of `a.left.mp4` and `a.right.mp4`.
    """
    by_stem: dict[str, list[Sample]] = {}
    views: dict[str, list[Sample]] = {}
    for sample in samples:
        by_stem.setdefault(sample.stem, []).append(sample)
        views.setdefault(sample_key(sample.stem), []).append(sample)
    by_stem = views | by_stem
    outputs = {sample.output for sample in samples}
    for folder in out.walk():
        for base in folder.files:
            name = folder.prefix + base
            if base[0] == "." or is_video(base) or name in outputs or name in (HEADER, SNAPSHOT):
                continue
            if stem := owning_stem(name, by_stem):
                ending = name[len(stem) + 1 :]
                for sample in by_stem[stem]:
                    if sample.stem == stem or ending not in sample.side_files:
                        sample.side_files[ending] = name


@dataclass(frozen=True, kw_only=True)
class PackResult:
    """The result of `pack`: the files written. `failed` counts the videos that were left out."""

    dest: str
    videos: int
    side_files: int
    failed: int
    files: list[str]
    bytes: int


def _refuse_duplicates(samples: list[Sample], key: Callable[[Sample], str]) -> None:
    holders: dict[str, str] = {}
    for sample in samples:
        if (holder := holders.setdefault(key(sample), sample.output)) != sample.output:
            raise UsageError(
                f"{holder} and {sample.output} share the stem {key(sample)!r}, a duplicate key"
            )


def _shards(samples: list[Sample], shard_size: str) -> list[list[Sample]]:
    """Split the samples by their count or their bytes. The views of one key stay together."""
    by_count = shard_size.isdecimal()
    limit = int(shard_size) if by_count else parse_bytes(shard_size, "shard_size")
    at_least(1, shard_size=limit)
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.key or sample.output, []).append(sample)
    shards: list[list[Sample]] = []
    filled = limit
    for views in groups.values():
        size = 1 if by_count else sum(view.size for view in views)
        if filled + size > limit:
            shards.append([])
            filled = 0
        shards[-1] += views
        filled += size
    return shards


def _write_shard(path: Path, out: Store, samples: Iterable[Sample]) -> None:
    written = set()
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as tar:
        for sample in samples:
            for name, file in sample.tar_members():
                if name not in written:  # Views share their caption.
                    written.add(name)
                    data = sample.read(out) if file == sample.output else out.read(file) or b""
                    # Its defaults hold no time and no owner, so the bytes are reproducible.
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def _write_lmdb(path: Path, out: Store, samples: Iterable[Sample], size: int) -> None:
    import lmdb

    try:
        with lmdb.open(str(path), subdir=False, lock=False, sync=False, map_size=size) as database:
            transaction, held = database.begin(write=True), 0
            for sample in samples:
                transaction.put(os.fsencode(sample.lmdb_key()), sample.read(out))
                if (held := held + sample.size) > _TRANSACTION_BYTES:
                    transaction.commit()
                    transaction, held = database.begin(write=True), 0
            transaction.commit()
    except lmdb.Error as error:
        raise StorageError(f"cannot write the LMDB: {error}") from None


def _source_among(names: set[str], dest: Store, out: Store, source: Store) -> str | None:
    """Return one of these files in `dest` that the corpus was made from, if there is one."""
    archives = {
        archive
        for record in read_records(out)
        for archive in enclosing_archives(f"{record.source_name}/")
        if os.path.basename(archive) in names
    }
    for place in (source, *map(source.child, archives)):
        name = place.parent_and_name()[1]
        if name in names and is_same_place(place, dest.child(name)):
            return name
    return None


def _earlier_pack(dest: Store, out: Store, source: Store, *, overwrite: bool) -> set[str]:
    """Return the files of the earlier pack in `dest`, and refuse a folder with anything else."""
    if lies_in(dest, out):
        raise UsageError(f"{dest} lies in the corpus, where loaders would take it for a class")
    if is_same_place(dest, source) or os.path.isfile(dest.root):
        raise UsageError(f"{dest} is the source or a file; name a new folder")
    present = {name for name in dest.list_root() if name[0] != "."}
    if foreign := sorted(name for name in present if not _OURS.fullmatch(name)):
        raise UsageError(f"{dest} holds other files, such as {foreign[0]}; name a new folder")
    if present and (name := _source_among(present, dest, out, source)):
        raise UsageError(f"{dest} holds sources of the corpus, such as {name}; name a new folder")
    for name in sorted(present - {"lock.mdb"}):
        # Every pack begins with an output.
        if (start := dest.read(name, 1 << 20)) and not has_signature(start):
            raise UsageError(f"{dest} holds {name}, which vidprep did not pack; name a new folder")
    if present and not overwrite:
        raise UsageError(
            f"{dest} already holds a pack; name another, or add {option('overwrite', True)}"
        )
    return present


def pack(
    out: Location,
    dest: Location,
    *,
    format: str = "webdataset",
    shard_size: int | str | None = None,
    shuffle: bool = False,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> PackResult:
    """Write a compressed corpus as WebDataset shards or as an LMDB.

    Args:
        out: The compressed corpus.
        dest: A new or empty folder.
        format: "webdataset" or "lmdb".
        shard_size: The videos in a shard, or a size such as "500MB". The default is "1GB".
        shuffle: Whether to mix the videos, the same way each time.
        overwrite: Whether to replace an earlier pack in `dest`.
        progress: A function that is called now and then with a Progress.
    """
    check_callback("progress", progress)
    if format not in _FORMATS:
        raise unknown_name_error("format", str(format), _FORMATS)
    if (is_lmdb := format == "lmdb") and shard_size:
        raise UsageError(
            f"{option('shard_size')} is for the format webdataset; an LMDB is one file"
        )
    opened, target = Corpus(out), open_store(dest)
    corpus, source = opened.out, open_store(opened.header.source_root)
    if opened.layout.keeps_tars:
        raise UsageError(f"{corpus} was made with {option('keep_archives')}: it has shards already")
    opened.check_unmixed()
    earlier = _earlier_pack(target, corpus, source, overwrite=overwrite)
    samples, failed = _read_samples(corpus, shuffle=shuffle, keeps_views=not is_lmdb)
    if not samples:
        raise UsageError(f"{corpus} holds no compressed video")
    _refuse_duplicates(samples, Sample.lmdb_key if is_lmdb else Sample.shard_key)
    if is_lmdb:
        extras.require("lmdb", extra="lmdb", purpose="an LMDB")
        parts = {"data.mdb": samples}
    else:
        _attach_side_files(corpus, samples)
        shards = _shards(samples, "1GB" if shard_size in (None, "") else str(shard_size))
        parts = {f"shard-{number:06d}.tar": shard for number, shard in enumerate(shards)}
    done = size = 0

    def counting(part: list[Sample]) -> Iterator[Sample]:
        nonlocal done
        for sample in part:
            yield sample
            done += 1
            if progress:
                progress(Progress(done, len(samples), 0, 0, searching=False))

    target.create()
    remove_temporary_files(target.temporary_folder)
    for name, part in parts.items():
        with target.temporary_file() as path:
            if is_lmdb:  # Its map is only address space, so it can be generous.
                room = (64 << 20) + sum(2 * sample.size + (32 << 10) for sample in part)
                _write_lmdb(path, corpus, counting(part), room)
            else:
                _write_shard(path, corpus, counting(part))
            size += path.stat().st_size
            target.publish(str(path), name)
    for name in earlier - parts.keys():
        target.remove(name)
    return PackResult(
        dest=str(target),
        videos=len(samples),
        side_files=len({name for sample in samples for name in sample.side_files.values()}),
        failed=failed,
        files=list(parts),
        bytes=size,
    )
