"""A worker does this with one source, under every executor: fetch, encode, publish."""

import os
from functools import lru_cache, partial

from vidprep import heartbeat
from vidprep.compression.job import Job, Run
from vidprep.compression.naming import output_name
from vidprep.compression.publish import delete_replaced, publish_file
from vidprep.errors import VideoError
from vidprep.manifest.records import OK, Record
from vidprep.media.description import Span
from vidprep.media.libav_engine import LibavEngine
from vidprep.media.transcode import Encoded, Request, transcode
from vidprep.sources.fetching import Fetcher
from vidprep.sources.root import SourceRoot
from vidprep.storage.temporary import temporary_path


@lru_cache(maxsize=1)
def _fetcher(root: SourceRoot, run_id: str) -> Fetcher:
    """Return one Fetcher for all of a run's jobs, so that an archive stays open between them."""
    return Fetcher(root, run_id)


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def do_job(run: Run, job: Job, threads: int) -> list[Record]:
    """Encode and publish a video's spans and return their records, or else copy a side file."""
    fetcher = _fetcher(run.source, run.id)
    if not job.source.is_video:
        copy = job.source.copy or fetcher.copy(job.source, run.out.temporary_folder)
        publish_file(run, job, copy, job.name)
        return []
    started, layout = _cpu_seconds(), run.options.layout
    with fetcher.local(job.source) as path:
        request = Request(
            path,
            run.recipe,
            run.engine or LibavEngine(),
            job.spans,
            layout.chunk_seconds,
            run.options.strict,
            threads,
        )
        outcomes = transcode(request, partial(temporary_path, run.out.temporary_folder, run.id))
    cpu_seconds = round((_cpu_seconds() - started) / len(outcomes), 3)
    heartbeat.finishing()
    encoded = [span for span, outcome in outcomes.items() if isinstance(outcome, Encoded)]
    delete_replaced(run, job, keep={output_name(job.name, span, layout) for span in encoded})
    return [_publish(run, job, span, outcome, cpu_seconds) for span, outcome in outcomes.items()]


def _publish(
    run: Run, job: Job, span: Span | None, outcome: Encoded | VideoError, cpu_seconds: float
) -> Record:
    if isinstance(outcome, VideoError):
        return job.failed_record(run, span, outcome)
    name = output_name(job.name, span, run.options.layout)
    try:
        publish_file(run, job, outcome.path, name)
    except VideoError as error:
        return job.failed_record(run, span, error)
    return job.new_record(
        run,
        span,
        status=OK,
        output=name,
        cpu_seconds=cpu_seconds,
        strict=run.options.strict,
        transforms=outcome.transforms,
        before=outcome.before,
        after=outcome.after,
        source_frames=outcome.source_frames,
        warnings=outcome.warnings,
    )
