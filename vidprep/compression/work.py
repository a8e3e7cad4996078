"""A worker's handling of one source, under any executor: fetch, encode, publish."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec

from vidprep import heartbeat, settings
from vidprep.compression import redo
from vidprep.compression.job import Job, Outcome, Run
from vidprep.compression.publish import (
    Errors,
    NewOutput,
    conclude,
    publish_outputs,
    publish_side_file,
)
from vidprep.corpus.frame_times import lacks_source_times, with_source_times
from vidprep.errors import ReadError, SourceChanged, VideoError
from vidprep.manifest.records import OK, Record, new_record, time_after
from vidprep.media.description import Images
from vidprep.media.engine import Engine
from vidprep.media.plan import Plan
from vidprep.media.probe import probe
from vidprep.media.transcode import Encoded, Outcomes, Request, plan_outputs, transcode
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.frame_folders import ImageSequence
from vidprep.storage.hashing import sha256_of_file
from vidprep.storage.own_files import remove_file_or_folder, temporary_path


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def do_job(run: Run, job: Job, threads: int) -> Outcome:
    """In a worker, encode a video or copy a side file into OUT, and return the records to write."""
    settings.names_flags = run.names_flags
    fetcher = shared_fetcher(run.source, run.id)
    try:
        if job.source.is_video:
            with fetcher.local(job.source, partial(_needed_frames, run, job)) as path:
                return _compress(run, job, path, threads)
        copy = job.source.copy or fetcher.copy(job.source, run.out.temporary_folder)
        try:
            return publish_side_file(run, job, copy)
        finally:
            remove_file_or_folder(copy)
    except VideoError as error:
        run.source.check_after(error)
        raise


def _needed_frames(run: Run, job: Job, path: str) -> set[int] | None:
    """Return the numbers of the source frames that a job decodes, or None if it may be all."""
    if run.engine or run.options.strict or (source := probe(path)).timeline is None:
        return None
    plans = plan_outputs(Request(path, run.layout, Engine(), job.spans), source, source.timeline)
    return {number for _, plan in plans if isinstance(plan, Plan) for number in plan.frames}


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ReadError.of(error, "cannot read the file") from None


def _hash_source(path: str) -> str:
    with _read_errors(), open(path, "rb") as file:
        return sha256_of_file(file)


class _Version(NamedTuple):
    """A local file's size, mtime and ctime, by which any write or replacement shows."""

    size: int
    mtime: float
    ctime: float


def _version(path: str) -> _Version:
    with _read_errors():
        found = os.stat(path)
    return _Version(found.st_size, found.st_mtime, found.st_ctime)


def _compress(run: Run, job: Job, path: str, threads: int) -> Outcome:
    version = _version(path)
    if path == run.source.store.local_path(job.source.name):  # Its listing may be hours old.
        job = replace(job, source=replace(job.source, size=version.size, mtime=version.mtime))
    sha256 = _hash_source(path)
    unchanged = [record for record in job.touched if record.source_sha256 == sha256]
    job = job.without(unchanged)
    outputs: list[NewOutput] = []
    errors: Errors = {}
    try:
        if job.spans:
            outputs, errors, confirmed = _encode_or_confirm(run, job, path, sha256, threads)
            unchanged, job = unchanged + confirmed, job.without(confirmed)
        if any(map(lacks_source_times, unchanged)):
            unchanged = with_source_times(unchanged, path)
        if outputs and not run.options.overwrite:
            redo.check_nothing_is_lost(job, [output.record for output in outputs], path)
        if _version(path) != version:  # The file is opened several times.
            raise SourceChanged
    except VideoError as error:
        _discard(outputs)
        if error.kind in ("crashed", "changed"):  # A crashed ffmpeg binary gets a second try.
            raise
        outputs, errors = [], dict.fromkeys(job.spans, error)
    was_read = bool(errors) and _hash_source(path) == sha256
    heartbeat.finishing()
    if run.layout.keeps_in_tar(job.source):
        outcome = conclude(run, job, [each.record for each in outputs], errors, was_read=was_read)
        outcome.unpublished = {each.record.source_name: each.path for each in outputs}
    else:
        published = publish_outputs(run, job, outputs, errors)
        outcome = conclude(run, job, published, errors, was_read=was_read)
    outcome.skipped = len(unchanged)
    outcome.refreshed = [job.refreshed(record, sha256) for record in unchanged]
    return outcome


def _discard(outputs: list[NewOutput]) -> None:
    for output in outputs:
        remove_file_or_folder(output.path)


def _encode_or_confirm(
    run: Run, job: Job, path: str, sha256: str, threads: int
) -> tuple[list[NewOutput], Errors, list[Record]]:
    """Return a job's new outputs, its errors, and the records from vidprep 0.1 that can stay."""
    engine = run.engine or Engine()
    request = Request(path, run.layout, engine, job.spans, run.options.strict, threads)
    unchecked = [old for old in job.touched if redo.is_unchecked(old, job.source)]
    if unchecked and redo.passes_probe(request, unchecked):
        rest = job.without(unchecked)
        if not rest.spans:
            return [], {}, unchecked
        return *_encode(run, rest, replace(request, spans=rest.spans), sha256), unchecked
    outputs, errors = _encode(run, job, request, sha256)
    new = [output.record for output in outputs]
    if unchecked and not errors and redo.came_out_alike(unchecked, new):
        _discard(outputs)
        return [], {}, unchecked
    return outputs, errors, []


def _of_images(run: Run, job: Job, results: Outcomes, again: Callable[[str], Outcomes]) -> Outcomes:
    """Return a folder of frames' results with its own size and numbering, and redone if damaged."""
    encoded = [result for result in results.values() if isinstance(result, Encoded)]
    # Damage makes every frame decode, and then those that were never read count as damaged too.
    if any("decode-errors" in result.warnings for result in encoded):
        for each in encoded:
            remove_file_or_folder(each.path)
        with shared_fetcher(run.source, run.id).local(job.source) as path:
            results = again(path)
    images = ImageSequence(job.source)
    first = images.numbers[0] if isinstance(images.numbers[0], int) else float(images.numbers[0])
    step: Images = {"op": "images", "rate": float(images.rate), "first": first}
    damage = {*(job.source.doubts or ()), *["decode-errors"] * job.source.lacks_first_image}
    for span, result in results.items():
        if isinstance(result, Encoded):
            results[span] = replace(
                result,
                before=msgspec.structs.replace(result.before, bytes=job.source.size),
                transforms=[*result.transforms, step],
                warnings=sorted(damage.union(result.warnings)),
            )
    return results


def _encode(run: Run, job: Job, request: Request, sha256: str) -> tuple[list[NewOutput], Errors]:
    started = _cpu_seconds()
    if run.options.strict and job.source.lacks_first_image:
        raise VideoError("damaged", "its first image does not decode")
    if run.options.strict and (holes := (job.source.doubts or {}).get("missing-images")):
        raise VideoError("damaged", holes)
    new_path = partial(temporary_path, run.out.temporary_folder, run.id)
    results = transcode(request, new_path)
    if job.source.images:
        results = _of_images(
            run, job, results, lambda path: transcode(replace(request, path=path), new_path)
        )
    cpu_seconds = round((_cpu_seconds() - started) / len(results), 3)
    outputs, errors = [], {}
    for span, result in results.items():
        if isinstance(result, VideoError):
            errors[span] = result
            continue
        record = new_record(
            job.source.name,
            span=span,
            written=time_after(job.previous_time),
            **job.source_fields(run),
            status=OK,
            output=run.layout.output_name(job.name, span),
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
            lost_audio=result.lost_audio,
        )
        outputs.append(NewOutput(result.path, record))
    return outputs, errors
