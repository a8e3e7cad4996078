"""This module copies a tar, with outputs in the places of its videos."""

import copy
import gzip
import hashlib
import io
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from vidprep.compression.job import Run
from vidprep.errors import SourceChanged, VideoError, cause
from vidprep.manifest.records import Record
from vidprep.sources.fetching import ARCHIVE_ERRORS, Fetcher
from vidprep.sources.file_types import archive_kind, member_name, sample_key
from vidprep.sources.finding import SourceFinder
from vidprep.sources.root import SourceRoot


class NewMember(NamedTuple):
    """A NewMember is an output in the temporary file `path`, or without one in the earlier tar."""

    record: Record
    path: str | None


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except ARCHIVE_ERRORS as error:
        raise VideoError("damaged-archive", f"it cannot be read again: {cause(error)}") from None


def _open_output(member: NewMember, earlier: SourceFinder) -> IO[bytes]:
    if member.path:
        return open(member.path, "rb")
    name, after = member.record.output_name or "", member.record.after
    data = earlier.fetcher.read(found) if (found := earlier.find(name)) else b""
    if not after or hashlib.sha256(data).hexdigest() != after.sha256:
        raise VideoError("damaged-archive", f"{name} in the output has changed; delete that tar")
    return io.BytesIO(data)


def _members(fetcher: Fetcher, name: str) -> Iterator[tuple[tarfile.TarInfo, Any]]:
    """Yield each member of a source's tar, with a function that opens it."""
    with _read_errors():
        stream = fetcher.archive(name, archive_kind(name) or "")
        stream.seek(0)
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for info in tar:
                yield info, partial(tar.extractfile, info)


def rewrite_tar(
    fetcher: Fetcher,
    run: Run,
    name: str,
    outputs: dict[str, NewMember],
    left_out: set[str],
    path: Path,
) -> tuple[dict[str, int], int]:
    """Write the new tar without the samples that are `left_out`.

    Return where in it each source's output begins, and the number of its other files.
    """
    offsets, copied = dict[str, int](), 0
    with ExitStack() as stack:
        earlier = SourceFinder(
            stack.enter_context(closing(Fetcher(SourceRoot(run.out, run.out), run.id)))
        )
        file: Any = stack.enter_context(path.open("wb"))
        if archive_kind(name) == "tar.gz":  # With no name and no time, the bytes are reproducible.
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        tar = stack.enter_context(tarfile.open(fileobj=file, mode="w", format=tarfile.PAX_FORMAT))
        for original, content in _members(fetcher, name):
            source, info = f"{name}/{member_name(original.name)}", copy.copy(original)
            if source in offsets or (sample_key(source) in left_out and not info.isdir()):
                continue
            if output := outputs.get(source):
                assert output.record.output_name and output.record.after
                base = posixpath.basename(output.record.output_name)
                info.name = posixpath.join(posixpath.dirname(info.name), base)
                info.size = output.record.after.bytes
                info.pax_headers = {
                    k: v for k, v in info.pax_headers.items() if k not in ("path", "size")
                }
                with _open_output(output, earlier) as data:
                    tar.addfile(info, data)
                offsets[source] = tar.offset - info.size - -info.size % tarfile.BLOCKSIZE
                continue
            with _read_errors():
                whole = io.BytesIO(content().read()) if info.isreg() else None
                target = f"{name}/{member_name(info.linkname)}"
                if info.islnk() and sample_key(target) in left_out:  # The link would lead nowhere.
                    whole = io.BytesIO(content().read())
                    info.type, info.linkname, info.size = tarfile.REGTYPE, "", len(whole.getvalue())
            tar.addfile(info, whole)
            copied += not info.isdir()
    if offsets.keys() != outputs.keys():
        raise SourceChanged
    return offsets, copied
