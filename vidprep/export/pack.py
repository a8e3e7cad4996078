"""`pack`, which writes a compressed corpus as WebDataset shards or as an LMDB."""

import io
import os
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vidprep import extras
from vidprep.corpus.corpus import Corpus
from vidprep.errors import StorageError, UsageError
from vidprep.export.samples import (
    Sample,
    attach_side_files,
    into_shards,
    read_samples,
    refuse_duplicates,
)
from vidprep.manifest.merge import read_records
from vidprep.media.description import has_signature
from vidprep.progress import Progress
from vidprep.settings import check_callback, option, unknown_name_error
from vidprep.sources.file_types import enclosing_archives
from vidprep.storage.locations import Location, is_same_place, lies_in, open_store
from vidprep.storage.own_files import remove_temporary_files
from vidprep.storage.store import Store
from vidprep.text import name_bytes

_FORMATS = ("webdataset", "lmdb")
_PACK_FILE = re.compile(r"shard-\d{6,}\.tar|data\.mdb|lock\.mdb")
_TRANSACTION_BYTES = 64 << 20


@dataclass(frozen=True, kw_only=True)
class PackResult:
    """The result of `pack`: the files written. `failed` counts the videos that were left out."""

    dest: str
    videos: int
    side_files: int
    failed: int
    files: list[str]
    bytes: int


def _write_shard(path: Path, out: Store, samples: Iterable[Sample]) -> None:
    written = set()
    with tarfile.open(path, "w", encoding="utf-8") as tar:
        for sample in samples:
            for field, file in sample.fields():
                if (name := f"{sample.key}.{field}") not in written:  # Views share their caption.
                    written.add(name)
                    is_output = file == sample.output
                    data = sample.read(out) if is_output else (file and out.read(file)) or b""
                    # TarInfo's defaults hold no time and no owner, so the bytes are reproducible.
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def _write_lmdb(path: Path, out: Store, samples: Iterable[Sample], size: int) -> None:
    import lmdb

    try:
        with lmdb.open(str(path), subdir=False, lock=False, sync=False, map_size=size) as database:
            transaction, held = database.begin(write=True), 0
            for sample in samples:
                transaction.put(name_bytes(sample.lmdb_key()), sample.read(out))
                if (held := held + sample.size) > _TRANSACTION_BYTES:
                    transaction.commit()
                    transaction, held = database.begin(write=True), 0
            transaction.commit()
    except lmdb.Error as error:
        raise StorageError(f"cannot write the LMDB: {error}") from None


def _source_among(names: set[str], dest: Store, out: Store, source: Store) -> str | None:
    """Return any of the `names` in `dest` that is a source of the corpus."""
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
    if foreign := sorted(name for name in present if not _PACK_FILE.fullmatch(name)):
        raise UsageError(f"{dest} holds other files, such as {foreign[0]}; name a new folder")
    if present and (name := _source_among(present, dest, out, source)):
        raise UsageError(f"{dest} holds sources of the corpus, such as {name}; name a new folder")
    for name in sorted(present - {"lock.mdb"}):
        # Every pack begins with an output.
        if (start := dest.read(name, 1 << 20)) and not has_signature(start):
            raise UsageError(f"{dest} holds {name}, which vidprep did not pack; name a new folder")
    if present and not overwrite:
        advice = f"name another, or add {option('overwrite', True)}"
        raise UsageError(f"{dest} already holds a pack; {advice}")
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
    corpus, target = Corpus(out), open_store(dest)
    target.check_can_hold_a_corpus()
    store, source = corpus.out, open_store(corpus.header.source_root)
    if corpus.layout.keeps_tars:
        raise UsageError(f"{store} was made with {option('keep_archives')}: it has shards already")
    corpus.check_unmixed()
    earlier = _earlier_pack(target, store, source, overwrite=overwrite)
    samples, failed = read_samples(store, shuffle=shuffle, keeps_views=not is_lmdb)
    if not samples:
        raise UsageError(f"{store} holds no compressed video")
    refuse_duplicates(samples, Sample.lmdb_key if is_lmdb else lambda s: f"{s.key}.{s.video_field}")
    if is_lmdb:
        extras.require("lmdb", extra="lmdb", purpose="an LMDB")
        parts = {"data.mdb": samples}
    else:
        attach_side_files(store, samples)
        shards = into_shards(samples, "1GB" if shard_size in (None, "") else str(shard_size))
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
            if is_lmdb:  # LMDB's map is only address space, so it can be generous.
                room = (64 << 20) + sum(2 * sample.size + (32 << 10) for sample in part)
                _write_lmdb(path, store, counting(part), room)
            else:
                _write_shard(path, store, counting(part))
            size += path.stat().st_size
            target.publish(str(path), name)
    for name in earlier - parts.keys():
        target.remove(name)
    return PackResult(
        dest=str(target),
        videos=len(samples),
        side_files=len({name for sample in samples for name in sample.side_files.values()} - {""}),
        failed=failed,
        files=list(parts),
        bytes=size,
    )
