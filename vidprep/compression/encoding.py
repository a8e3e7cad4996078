"""The encoding of one job's source into temporary files, and the records that they get."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from vidprep.compression.job import Job, Run
from vidprep.compression.publish import Errors
from vidprep.errors import VideoError
from vidprep.manifest.records import OK, Done, new_record, time_after
from vidprep.media.engine import Engine
from vidprep.media.plan import Plan
from vidprep.media.probe import probe
from vidprep.media.transcode import Encoded, Request, plan_outputs, transcode
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.frame_folders import ImageSequence
from vidprep.sources.source import Source
from vidprep.storage.own_files import remove_file_or_folder, temporary_path


def needed_frames(run: Run, job: Job, path: str) -> set[int] | None:
    """Return the numbers of the source frames that a job decodes, or None if it may be all."""
    if run.engine or job.frames or run.options.strict or (source := probe(path)).timeline is None:
        return None
    plans = plan_outputs(Request(path, run.layout, Engine(), job.spans), source, source.timeline)
    return {number for _, plan in plans if isinstance(plan, Plan) for number in plan.frames}


def _of_images(source: Source, result: Encoded) -> dict[str, Any]:
    """Return the fields of a record that tell a folder of frames from the video made of it."""
    images = ImageSequence(source)
    first = images.numbers[0] if isinstance(images.numbers[0], int) else float(images.numbers[0])
    step = {"op": "images", "rate": float(images.rate), "first": first}
    damage = ["decode-errors"] if source.lacks_first_image else []
    return {
        "before": msgspec.structs.replace(result.before, bytes=source.size),
        "transforms": [*result.transforms, step],
        "warnings": sorted({*result.warnings, *damage, *(source.doubts or ())}),
    }


def encode(
    run: Run, job: Job, path: str, sha256: str | None, threads: int
) -> tuple[dict[str, Done], Errors]:
    """Return each new output's record by its temporary path, and the errors of the other spans."""
    source, is_strict, started = job.source, run.options.strict, sum(os.times()[:4])
    if is_strict and source.lacks_first_image:
        raise VideoError("damaged", "its first image does not decode")
    if is_strict and (holes := (source.doubts or {}).get("missing-images")):
        raise VideoError("damaged", holes)
    request = Request(path, run.layout, run.engine or Engine(), job.spans, is_strict, threads)
    new_path = partial(temporary_path, run.out.temporary_folder, run.id)
    results = transcode(request, new_path)
    encoded = [result for result in results.values() if isinstance(result, Encoded)]
    # Damage makes every frame decode, and then images that were never read count as damaged too.
    if source.images and any("decode-errors" in result.warnings for result in encoded):
        for each in encoded:
            remove_file_or_folder(each.path)
        with shared_fetcher(run.source, run.id).local(source) as whole:
            results = transcode(replace(request, path=whole), new_path)
    cpu_seconds = round((sum(os.times()[:4]) - started) / len(results), 3)
    outputs, errors = {}, {}
    for span, result in results.items():
        if isinstance(result, VideoError):
            errors[span] = result
            continue
        fields = {name: value for name, value in vars(result).items() if name != "path"}
        outputs[result.path] = new_record(
            Done,
            source.name,
            span=span,
            written=time_after(job.previous_time),
            status=OK,
            output=run.layout.output_name(job.name, span),
            source_sha256=sha256,
            cpu_seconds=cpu_seconds,
            strict=is_strict,
            **job.source_fields(run),
            **fields | (_of_images(source, result) if source.images else {}),
        )
    return outputs, errors
