"""This module copies a tar, with outputs in the places of its videos."""

import copy
import gzip
import hashlib
import io
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from vidprep.compression.job import Run
from vidprep.errors import VideoError, cause
from vidprep.manifest.records import Record
from vidprep.sources.archives import member_name
from vidprep.sources.fetching import ARCHIVE_ERRORS, Fetcher
from vidprep.sources.file_types import archive_kind, sample_key
from vidprep.sources.finding import SourceFinder
from vidprep.sources.root import SourceRoot
from vidprep.storage.hashing import sha256_of_file


class NewMember(NamedTuple):
    """A NewMember is an output in the temporary file `path`, or without one in the earlier tar."""

    record: Record
    path: str | None


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, *ARCHIVE_ERRORS) as error:
        raise VideoError("damaged-archive", f"it cannot be read again: {cause(error)}") from None


def _open_output(member: NewMember, earlier: SourceFinder) -> IO[bytes]:
    if member.path:
        return open(member.path, "rb")
    name, after = member.record.output_name or "", member.record.after
    data = earlier.fetcher.read(found) if (found := earlier.find(name)) else b""
    if not after or hashlib.sha256(data).hexdigest() != after.sha256:
        raise VideoError("damaged-archive", f"the output {name} has changed; delete its tar")
    return io.BytesIO(data)


def _members(fetcher: Fetcher, name: str) -> Iterator[tuple[tarfile.TarInfo, Any]]:
    """Yield each member of a source's tar, with a function that reads it."""
    with _read_errors():
        stream = fetcher.archive(name, archive_kind(name) or "")
        stream.seek(0)
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for info in tar:
                yield info, tar.extractfile(info) if info.isreg() else None


def rewrite_tar(
    fetcher: Fetcher,
    run: Run,
    name: str,
    outputs: dict[str, NewMember],
    left_out: set[str],
    path: Path,
) -> str:
    """Write the new tar to `path` without the samples that are `left_out`, and return its hash."""
    seen = set()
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
            if source in seen or (sample_key(source) in left_out and not info.isdir()):
                continue
            if output := outputs.get(source):
                assert output.record.output_name and output.record.after
                seen.add(source)
                base = posixpath.basename(output.record.output_name)
                info.name = posixpath.join(posixpath.dirname(info.name), base)
                info.size = output.record.after.bytes
                info.pax_headers = {
                    k: v for k, v in info.pax_headers.items() if k not in ("path", "size")
                }
                with _open_output(output, earlier) as data:
                    tar.addfile(info, data)
                continue
            with _read_errors():
                whole = content and io.BytesIO(content.read())
            tar.addfile(info, whole)
    if seen != outputs.keys():
        raise VideoError("damaged-archive", "it changed while it was compressed")
    with path.open("rb") as written:
        return sha256_of_file(written)
