"""This module alone puts outputs into OUT and deletes them from it."""

import errno
import os
from collections.abc import Collection
from contextlib import suppress

from vidprep import heartbeat
from vidprep.compression.job import Job, Run
from vidprep.compression.naming import base_name
from vidprep.errors import VideoError, cause
from vidprep.media.container import SIGNATURE
from vidprep.storage.local import is_within
from vidprep.text import is_utf8

_NAME_CLASHES = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOTEMPTY)


_BAD_NAMES = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)


def _check_target(run: Run, job: Job, name: str) -> None:
    """Raise VideoError if publishing under this name would destroy a file that is not ours."""
    out = run.out
    if (target := out.local_path(name)) is None:
        if not is_utf8(name):
            raise VideoError("bad-name", "an object store takes only UTF-8 names")
    else:
        destination = os.path.join(
            os.path.realpath(os.path.dirname(target)), os.path.basename(name)
        )
        leaves_out = not is_within(destination, os.path.realpath(out.root))
        if leaves_out and is_within(destination, os.path.realpath(run.source.whole.root)):
            raise VideoError("name-conflict", f"a link in the output leads {name} into the source")
    is_recorded = any(previous.output_name == name for previous in job.replaces)
    # A file with our signature and no record is from a run that was killed.
    is_unknown = (
        job.source.is_video and not (run.options.overwrite or is_recorded) and out.stat(name)
    )
    if is_unknown and f"{SIGNATURE}\0".encode() not in (out.read(name, 4096) or b""):
        raise VideoError(
            "name-conflict", f"{name} exists, and vidprep did not write it; see --overwrite"
        )


def publish_file(run: Run, job: Job, path: str, name: str) -> None:
    """Move a finished temporary file to its name in OUT. The file is gone afterwards either way."""
    try:
        _check_target(run, job, name)
        with run.out.storage_errors():
            try:
                run.out.publish(path, name)
            except OSError as error:
                if error.errno not in _NAME_CLASHES + _BAD_NAMES:
                    raise
                kind = "name-conflict" if error.errno in _NAME_CLASHES else "bad-name"
                raise VideoError(kind, f"cannot create {name}: {cause(error)}") from None
        heartbeat.beat()
    finally:
        with suppress(OSError):
            os.unlink(path)


def delete_replaced(run: Run, job: Job, *, keep: Collection[str] = ()) -> None:
    """Delete the outputs that a job replaces, which no longer match their source or recipe."""
    for previous in job.replaces:
        if previous.output_name and previous.output_name not in keep:
            run.out.remove(previous.output_name)
            if previous.span:  # A folder of chunks or segments goes with its last file.
                run.out.remove_empty_folder(base_name(previous) or "")
