"""A worker does this with one source, under every executor: fetch, encode, publish."""

import os
from functools import partial

from vidprep import heartbeat
from vidprep.compression.job import Job, Outcome, Run
from vidprep.compression.naming import is_kept_member, output_name
from vidprep.compression.publish import (
    Errors,
    NewOutput,
    conclude,
    publish_outputs,
    publish_side_file,
)
from vidprep.errors import VideoError, cause
from vidprep.manifest.records import OK
from vidprep.media.libav_engine import LibavEngine
from vidprep.media.transcode import Request, transcode
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.source import ACCESS_FAULTS
from vidprep.storage.hashing import sha256_of_file
from vidprep.storage.temporary import remove_file_or_folder, temporary_path


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def do_job(run: Run, job: Job, threads: int) -> Outcome:
    """Encode and publish a video, or copy a side file."""
    fetcher = shared_fetcher(run.source, run.id)
    try:
        if job.source.is_video:
            with fetcher.local(job.source) as path:
                return _compress(run, job, path, threads)
        copy = job.source.copy or fetcher.copy(job.source, run.out.temporary_folder)
        try:
            return publish_side_file(run, job, copy)
        finally:
            remove_file_or_folder(copy)
    except VideoError as error:
        if error.kind in ACCESS_FAULTS:
            run.source.check_reachable()
        raise


def _hash_source(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return sha256_of_file(file)
    except OSError as error:
        kind = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
        raise VideoError(kind, f"cannot read the file: {cause(error)}") from None


def _compress(run: Run, job: Job, path: str, threads: int) -> Outcome:
    sha256 = _hash_source(path)  # Before encoding, so that a change meanwhile shows next time.
    unchanged = [record for record in job.touched if record.source_sha256 == sha256]
    job = job.without(unchanged)
    outputs: list[NewOutput] = []
    errors: Errors = {}
    try:
        if job.spans:
            outputs, errors = _encode(run, job, path, sha256, threads)
    except VideoError as error:
        if error.kind == "crashed":  # The ffmpeg binary crashed, and gets a second try.
            raise
        errors = dict.fromkeys(job.spans, error)
    was_read = bool(errors) and _hash_source(path) == sha256
    heartbeat.finishing()
    if is_kept_member(job.source, run.options.keep_archives):
        outcome = conclude(run, job, [each.record for each in outputs], errors, was_read=was_read)
        outcome.unpublished = {each.record.source_name: each.path for each in outputs}
    else:
        published = publish_outputs(run, job, outputs, errors)
        outcome = conclude(run, job, published, errors, was_read=was_read)
    outcome.skipped, outcome.refreshed = len(unchanged), list(map(job.refreshed, unchanged))
    return outcome


def _encode(
    run: Run, job: Job, path: str, sha256: str, threads: int
) -> tuple[list[NewOutput], Errors]:
    started, layout = _cpu_seconds(), run.layout
    request = Request(
        path,
        run.recipe,
        run.engine or LibavEngine(),
        job.spans,
        layout.chunk_seconds,
        run.options.strict,
        threads,
    )
    results = transcode(request, partial(temporary_path, run.out.temporary_folder, run.id))
    cpu_seconds = round((_cpu_seconds() - started) / len(results), 3)
    outputs, errors = [], {}
    for span, result in results.items():
        if isinstance(result, VideoError):
            errors[span] = result
            continue
        record = job.new_record(
            run,
            span,
            status=OK,
            output=output_name(job.name, span, layout),
            source_sha256=sha256,
            cpu_seconds=cpu_seconds,
            strict=run.options.strict,
            transforms=result.transforms,
            before=result.before,
            after=result.after,
            source_frames=result.source_frames,
            source_times=result.source_times,
            start_offset=result.start_offset,
            warnings=result.warnings,
        )
        outputs.append(NewOutput(result.path, record))
    return outputs, errors
