"""The only code that puts files into OUT or deletes them from it.

A good output goes only when its replacement is in place, or when the user asks: with `prune`, or
with `--overwrite` once the source has been read and found bad. `conclude` applies the rule to a
video, and `publish_side_file` to a side file. redo.py judges what counts as a replacement.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from vidprep import heartbeat
from vidprep.compression.job import Job, Outcome, Run
from vidprep.corpus.naming import base_name
from vidprep.errors import ReadError, VideoError, cause
from vidprep.manifest.records import (
    Record,
    SideFileRecord,
    requested_span,
    reserved_name,
    retired,
    time_after,
)
from vidprep.media.description import Span, has_signature
from vidprep.settings import option
from vidprep.sources.source import Source, SourceRoot
from vidprep.storage.hashing import sha256_in, sha256_of_file
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import is_same_place, leads_into, stays_in
from vidprep.storage.own_files import HEADER, remove_file_or_folder, temporary_path
from vidprep.storage.ranges import BLOCK
from vidprep.storage.store import Store
from vidprep.text import escape, is_utf8

_NAME_CLASHES = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOTEMPTY)
_BAD_NAMES = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
# These failures are about a source's content, and not about the machine or the storage.
_BAD_SOURCE = frozenset({
    "empty", "html", "lfs-pointer", "not-video", "playlist", "unreadable", "no-video",
    "unsupported-codec", "undecodable", "damaged", "too-large", "too-short",
})  # fmt: skip

Errors = dict[Span | None, VideoError]


class NewOutput(NamedTuple):
    """A finished output in a temporary file, and the record that it gets once it is in place."""

    path: str
    record: Record

    @property
    def name(self) -> str:
        return self.record.output_name or ""


def publish_outputs(run: Run, job: Job, outputs: list[NewOutput], errors: Errors) -> list[Record]:
    """Move outputs into OUT, and return the records of those moved. Add failures to `errors`."""
    published = []
    # Each segment stands alone, but the chunks or clips of a whole video go together.
    as_one = not run.layout.is_listed or _is_blocked(run, job)
    try:
        for group in [outputs] if as_one and outputs else [[output] for output in outputs]:
            try:
                _publish_group(run, job, group)
            except VideoError as error:
                spans = job.spans if as_one else [requested_span(group[0].record)]
                errors |= {span: error for span in spans if span not in errors}
            else:
                published += [output.record for output in group]
    finally:
        for output in outputs:
            remove_file_or_folder(output.path)
    return published


def conclude(
    run: Run, job: Job, published: list[Record], errors: Errors, *, was_read: bool = False
) -> Outcome:
    """Delete a job's superseded outputs, and return the records to write. `published` are new.

    A failed span keeps its output, unless `overwrite` is set, the content is at fault and the
    source `was_read`: it had the same hash before the errors and after them.
    """
    new_names = {record.output_name for record in published}
    first_error = None if published else next(iter(errors.values()), None)
    kept = []
    for old in job.replaces:
        if not old.output_name or old.output_name in new_names:
            continue
        error = errors.get(requested_span(old), first_error)
        if error is None or (run.options.overwrite and was_read and _is_bad(error, old, errors)):
            delete_output(run.out, run.source, old)
        elif old.span in job.intact:
            kept.append(old)
    failures = [job.failed_record(run, span, error) for span, error in errors.items()]
    outcome = Outcome.of_failures(failures, kept, run.layout)
    outcome.records[:0] = published
    current = {record.span for record in (*kept, *outcome.records)}
    outcome.records += [retired(old) for old in job.replaces if old.span not in current]
    return outcome


def _is_bad(error: VideoError, old: Record, errors: Errors) -> bool:
    """Tell whether an error blames the source's content, not the storage or the machine."""
    if isinstance(error, ReadError):
        return False
    is_cut_off = error.kind == "span-out-of-range" and requested_span(old) in errors
    return error.kind in _BAD_SOURCE or is_cut_off


def publish_side_file(run: Run, job: Job, path: str) -> Outcome:
    """Put the file at `path` into OUT under each name in `job.copies`, sparing edited copies."""
    outcome = Outcome()
    *others, last = job.copies
    for name in others:
        with run.out.temporary_file() as another:
            shutil.copyfile(path, another)
            outcome.extend(_publish_copy(run, job, name, str(another)))
    outcome.extend(_publish_copy(run, job, last, path))
    return outcome


def _publish_copy(run: Run, job: Job, name: str, path: str) -> Outcome:
    """Move a side file into OUT, unless the copy there is equal, user-edited or more complete."""
    source, previous = job.source, job.copies[name]
    copied_last = previous and previous.sha256
    with run.out.storage_errors(), open(path, "rb") as file:
        in_source = sha256_of_file(file)
    in_out = sha256_in(run.out, name)
    record = SideFileRecord(
        side_file=escape(name),
        source=escape(source.name),
        written=time_after(previous.written if previous else 0),
        sha256=in_source,
        source_bytes=source.size,
        source_mtime=source.archive_mtime or source.mtime,
    )
    if in_out != in_source and in_out in (None, copied_last):
        size = os.path.getsize(path)
        may_be_download = in_out and previous and size in (0, previous.source_bytes)
        if may_be_download and not run.options.overwrite and _is_start_of(path, run.out, name):
            warning = f"{name} is now empty or ends in zeros, so its copy is kept"
            return Outcome(warnings=[f"{warning}; see {option('overwrite', True)}"])
        _check_place(run.out, run.source, name)
        with _name_errors(run.out, name):
            run.out.publish(path, name)
        return Outcome(side_files=[record], copied=1)
    if in_source in (in_out, copied_last):
        return Outcome(side_files=[record])
    advice = "so the one in the output is kept; delete it to get the source's"
    if copied_last:  # Without a new record, every run says so until the user decides.
        return Outcome(warnings=[f"{name} has changed in the source and the output, {advice}"])
    return Outcome(side_files=[record], warnings=[f"{name} differs from its source, {advice}"])


def _is_start_of(path: str, out: Store, name: str) -> bool:
    """Tell whether the file `path`, less trailing zeros, is a proper prefix of `name` in `out`."""
    with out.storage_errors("read"), out.open(name) as old, open(path, "rb") as new:
        while (block := new.read(BLOCK)) == (earlier := old.read(BLOCK)) and block:
            heartbeat.beat()
        start, rest = block.rstrip(b"\0"), iter(lambda: new.read(BLOCK), b"")
        is_start = earlier.startswith(start) and len(earlier.rstrip(b"\0")) > len(start)
        return is_start and not any(each.strip(b"\0") for each in rest)


def publish_archive(
    run: Run,
    source: Source,
    path: str,
    sha256: str,
    earlier: SideFileRecord | None,
    *,
    has_members: bool,
) -> None:
    """Move a tar into OUT, but not over a user's or a more complete file, unless `overwrite`."""
    name = source.name
    _check_place(run.out, run.source, name)
    present = None if run.options.overwrite else run.out.stat(name)
    if earlier and earlier.sha256:  # One that is merely cut short is mended.
        is_ours = not present or present.size < (earlier.bytes or 0)
    else:
        is_ours = not present or has_members
    # One with the new bytes and no record of them is from a run that was killed.
    if not is_ours and sha256_in(run.out, name) not in (sha256, earlier and earlier.sha256):
        message = f"{name} in the output is not as vidprep wrote it; delete it"
        raise VideoError("name-conflict", f"{message}, or see {option('overwrite', True)}")
    # A zeroed tail that is no longer than a tar's padding shows only here.
    has_same_size = earlier and earlier.source_bytes == source.size
    if present and has_same_size and _is_start_of(path, run.out, name):
        message = "it has kept its size, but zeros have taken the place of its end"
        raise VideoError("damaged-archive", f"{message}; see {option('overwrite', True)}")
    with _name_errors(run.out, name):
        run.out.publish(path, name)


def delete_output(out: Store, source: SourceRoot, record: Record) -> None:
    """Delete a record's output, or for a failure any vidprep output under its reserved name."""
    base = base_name(record)
    if record.output_name:
        delete_file(out, source, record.output_name)
    elif base and _is_our_output(out, base):
        delete_file(out, source, base)
    if base and record.span:  # A folder of chunks or segments goes with its last file.
        out.remove_empty_folder(base)


def delete_file(out: Store, source: SourceRoot, name: str) -> None:
    with suppress(VideoError):  # Then the name leads to a source, and no output is there.
        _check_place(out, source, name)
        out.remove(name)


def delete_empty_folders(out: Store, name: str) -> None:
    """Delete the folders that a deleted file leaves empty, since loaders take them for classes."""
    while name := os.path.dirname(name):
        out.remove_empty_folder(name)


def _publish_group(run: Run, job: Job, outputs: list[NewOutput]) -> None:
    for output in outputs:
        _check_place(run.out, run.source, output.name)
        _check_replaceable(run, job, output.name)
    with _name_errors(run.out, job.name):
        if _is_blocked(run, job):
            _replace_other_layout(run, job, outputs)
            return
        for output in outputs:
            run.out.publish(output.path, output.name)
            heartbeat.beat()


def _is_blocked(run: Run, job: Job) -> bool:
    """Tell whether OUT has a file where a job needs a folder, or a folder where it needs a file."""
    if (path := run.out.local_path(job.name)) is None:
        return False
    name = run.layout.name_pattern(job.name)
    if name.startswith(f"{job.name}/"):
        return os.path.isfile(path)
    return name == job.name and os.path.isdir(path)


def _replace_other_layout(run: Run, job: Job, outputs: list[NewOutput]) -> None:
    """Replace an old output file with a folder of outputs, or the reverse, once all are staged."""
    out, base = run.out, job.name
    assert isinstance(out, LocalStore)
    path = out.local_path(base)
    in_the_way = (
        [f"{base}/{name}" for name in out.child(base).list_root()]
        if os.path.isdir(path)
        else [base]
    )
    recorded = {old.output_name for old in job.replaces}
    for name in in_the_way:
        # A folder may hold other sources' outputs, unless this source held its name before.
        may_be_ours = name == base or job.holds_its_name
        if name not in recorded and not (may_be_ours and _is_our_output(out, name)):
            raise VideoError("name-conflict", f"{name} is in the way; move or delete it")
    staging, aside = (temporary_path(os.path.dirname(base), run.id) for _ in range(2))
    try:
        for output in outputs:
            out.publish(output.path, staging + output.name.removeprefix(base))
            heartbeat.beat()
        out.swap(staging, base, aside)
    finally:
        remove_file_or_folder(out.local_path(staging))


def _is_our_output(out: Store, name: str) -> bool:
    return out.stat(name) is not None and has_signature(out.read(name, 4096) or b"")


def _check_replaceable(run: Run, job: Job, name: str) -> None:
    """Refuse to replace a file that vidprep did not write; `overwrite` allows it inside OUT."""
    is_recorded = any(name in (old.output_name, reserved_name(old)) for old in job.replaces)
    if is_recorded or job.are_names_free or not run.out.stat(name):
        return
    if run.out.stat(HEADER.upper()) and not _is_spelled_so(run.out, name):  # Another shard's.
        raise VideoError("name-conflict", f"OUT ignores case, and has another spelling of {name}")
    if _is_our_output(run.out, name):  # With no record, it is from a run that was killed.
        return
    if _leaves_out(run.out, name):
        raise VideoError("name-conflict", f"a link in the output leads {name} to another file")
    if not run.options.overwrite:
        message = f"{name} exists, and vidprep did not write it; see {option('overwrite', True)}"
        raise VideoError("name-conflict", message)


def _is_spelled_so(out: Store, name: str) -> bool:
    folder, _, base = name.rpartition("/")
    return base in out.child(folder).list_root() and (not folder or _is_spelled_so(out, folder))


def _check_place(out: Store, source: SourceRoot, name: str) -> None:
    """Refuse a name that the store cannot take, or that a link or a mount leads into SRC."""
    if out.local_path(name) is None and not is_utf8(name):
        raise VideoError("bad-name", "an object store takes only UTF-8 names")
    if not _leaves_out(out, name):
        return
    folder, parts = out.child(os.path.dirname(name)), name.split("/")
    # SRC may link to the same folder. With one file as SRC, only that file's folder counts.
    roots = [source.store.child("/".join(parts[:depth])) for depth in range(len(parts))]
    is_in_source = any(leads_into(folder, root, except_for=out) for root in roots)
    if is_same_place(folder, source.store) or (is_in_source and not source.only):
        raise VideoError("name-conflict", f"a link in the output leads {name} into the source")


def _leaves_out(out: Store, name: str) -> bool:
    """Tell whether a symlink or mount inside `out` puts the file `name` outside `out`."""
    is_nested = "/" in name and out.local_path(name) is not None
    return is_nested and not stays_in(out.child(os.path.dirname(name)), out)


@contextmanager
def _name_errors(out: Store, name: str) -> Iterator[None]:
    """Raise VideoError for the OSError of a clashing or invalid name, StorageError for others."""
    with out.storage_errors():
        try:
            yield
        except OSError as error:
            if error.errno not in _NAME_CLASHES + _BAD_NAMES:
                raise
            kind = "name-conflict" if error.errno in _NAME_CLASHES else "bad-name"
            raise VideoError(kind, f"cannot create {name}: {cause(error)}") from None
