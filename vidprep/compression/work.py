"""A worker's handling of one source, under any executor: fetch, encode, settle and commit."""

import os
from dataclasses import replace
from functools import partial
from itertools import chain

from vidprep import heartbeat, settings
from vidprep.compression.copying import copy_side_file, copy_with_video, unfinished_side_file
from vidprep.compression.encoding import encode, needed_frames
from vidprep.compression.job import Job, Outcome, Run
from vidprep.compression.publish import Errors, conclude
from vidprep.compression.rules import Facts, Wholeness, doubt_of_video, settle
from vidprep.errors import ReadError, SourceChanged, VideoError
from vidprep.manifest.records import Done
from vidprep.manifest.versions import compare, found_version, recorded_version
from vidprep.media.completeness import has_zeroed_block, has_zeroed_frames, reaches_declared_end
from vidprep.settings import option
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.frame_numbers import clock_of_file
from vidprep.storage.hashing import sha256_of_file
from vidprep.storage.own_files import remove_file_or_folder


def do_job(run: Run, job: Job, threads: int) -> Outcome:
    """In a worker, encode a video or copy a side file into OUT, and return the records to write."""
    settings.names_flags = run.names_flags
    fetcher = shared_fetcher(run.source, run.id)
    try:
        if not job.source.is_video:
            return copy_side_file(run, job)
        with fetcher.local(job.source, partial(needed_frames, run, job)) as path:
            return _compress(run, job, path, threads)
    except VideoError as error:
        run.source.check_after(error)
        raise


def _read(path: str, *, with_hash: bool) -> tuple[tuple[int, float, float], str | None]:
    """Return a local file's size, mtime and ctime, by which any write shows, and its hash."""
    try:
        found = os.stat(path)
        with open(path, "rb") as file:
            sha256 = sha256_of_file(file) if with_hash else None
    except OSError as error:
        raise ReadError.of(error, "cannot read the file") from None
    return (found.st_size, found.st_mtime, found.st_ctime), sha256


def _compress(run: Run, job: Job, path: str, threads: int) -> Outcome:
    stat, sha256 = _read(path, with_hash=True)
    if path == run.source.store.local_path(job.source.name):  # The listing may be hours old.
        job = replace(job, source=replace(job.source, size=stat[0], mtime=stat[1]))
    found = found_version(job.source, sha256)
    same = {old.span for old in job.intact if compare(recorded_version(old), found) == "same"}
    confirmed = [old for old in job.to_confirm if old.span in same]
    job = job.without(confirmed)
    outputs: dict[str, Done] = {}
    errors: Errors = {}
    try:
        if job.frames and run.counting:
            clock = clock_of_file(job.source, path)
            job = replace(job, spans=run.counting.spans(job.frames, clock))
        if job.spans:
            outputs, errors = encode(run, job, path, sha256, threads)
        changed = [old for old in job.intact if old.span not in same]
        doubt = _doubt(run, job, changed, [*outputs.values()], path)
        if settle(Facts("ours", is_doubted=bool(doubt)), overwrite=run.options.overwrite) == "keep":
            advice = f"if that is intended, add {option('overwrite', True)}"
            raise VideoError("damaged", f"the file has changed, and {doubt}; {advice}")
        if _read(path, with_hash=False)[0] != stat:  # The file is opened several times.
            raise SourceChanged
    except VideoError as error:
        for each in outputs:
            remove_file_or_folder(each)
        if error.kind in ("crashed", "changed"):  # A crashed ffmpeg binary gets a second try.
            raise
        outputs, errors = {}, dict.fromkeys(job.spans, error)
    was_read = bool(errors) and _read(path, with_hash=True)[1] == sha256
    heartbeat.finishing()
    outcome = conclude(run, job, outputs, errors, was_read=was_read)
    notes = [job.refreshed(run, record) for record in confirmed]
    return copy_with_video(run, job, outcome._replace(skipped=len(notes), notes=notes))


def came_out_alike(old: list[Done], new: list[Done]) -> bool:
    """Tell whether old and new records agree in spans, source frames and output hashes."""
    before, after = (
        {each.span: (each.before.frames, each.source_frames, each.after.sha256) for each in records}
        for records in (old, new)
    )
    return before == after


def _doubt(run: Run, job: Job, old: list[Done], new: list[Done], path: str) -> str | None:
    """Return why a changed video, or a side file that changes with it, may be unfinished."""
    if not (old and new) or run.options.overwrite or came_out_alike(old, new):
        return None
    before, now = max((each.before for each in old), key=lambda video: video.frames), new[0].before
    warnings = new[0].warnings
    signs = Wholeness(warnings, has_zeros=False, has_declared_length=False)
    if not job.source.images:
        # Padding is zeros too, so a block of them counts only in a file that has kept its size.
        has_block = now.bytes == before.bytes and has_zeroed_block(path)
        has_zeros = has_block or has_zeroed_frames(path)
        signs = Wholeness(warnings, has_zeros, reaches_declared_end(path))
    gone = (f"its side file {name} is gone, and not yet pruned" for name in job.gone_sides)
    doubts = chain(gone, (unfinished_side_file(run, side) for side in job.sides))
    return doubt_of_video(before, now, signs) or next(filter(None, doubts), None)
