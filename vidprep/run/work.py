"""What a worker does with one source, under every executor: fetch, transcode, publish."""

import errno
import os
from contextlib import suppress
from functools import lru_cache

from vidprep import pulse
from vidprep.corpus.local_store import is_within
from vidprep.corpus.locations import SourceRoot
from vidprep.corpus.naming import span_output
from vidprep.corpus.owner import temporary_path
from vidprep.corpus.source import Fetcher
from vidprep.errors import VideoError, cause
from vidprep.media.container import SIGNATURE
from vidprep.media.libav_engine import LibavEngine
from vidprep.media.transcode import Encoded, Request, transcode
from vidprep.records import OK, Record, is_utf8
from vidprep.run.job import Context, Job

_NAME_CLASHES = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOTEMPTY)
_BAD_NAMES = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)


@lru_cache(maxsize=1)
def _fetcher(root: SourceRoot, owner: str) -> Fetcher:
    return Fetcher(root, owner)


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def do_job(context: Context, job: Job) -> list[Record]:
    started = _cpu_seconds()
    fetcher = _fetcher(context.source, context.owner)
    folder = context.out.temporary_folder
    if not job.source.is_video:
        _publish(context, job, job.source.copy or fetcher.copy(job.source, folder), job.name)
        return []
    with fetcher.local(job.source) as path:
        engine = context.engine or LibavEngine()
        request = Request(
            path,
            context.recipe,
            engine,
            job.spans,
            context.options.chunk,
            context.options.strict,
            job.threads,
        )
        outcomes = transcode(request, lambda: temporary_path(folder, context.owner))
    share = round((_cpu_seconds() - started) / len(outcomes), 3)
    names = {
        span: span_output(job.name, span, is_chunk=bool(context.options.chunk)) for span in outcomes
    }
    pulse.finishing()
    kept = {names[span] for span, outcome in outcomes.items() if isinstance(outcome, Encoded)}
    for prior in job.replaces:
        if prior.output and prior.output not in kept:
            context.out.remove(prior.output)
    records = []
    for span, outcome in outcomes.items():
        try:
            if isinstance(outcome, VideoError):
                raise outcome
            _publish(context, job, outcome.path, names[span])
        except VideoError as error:
            records.append(job.failure(context, span, error))
            continue
        record = job.record(
            context,
            span,
            status=OK,
            output=names[span],
            cpu_seconds=share,
            strict=context.options.strict,
            transforms=outcome.transforms,
            before=outcome.before,
            after=outcome.after,
            source_frames=outcome.source_frames,
            warnings=outcome.warnings,
        )
        records.append(record)
    return records


def _check_target(context: Context, job: Job, name: str) -> None:
    out = context.out
    if (target := out.local_path(name)) is None:
        if not is_utf8(name):
            raise VideoError("bad-name", "an object store takes only UTF-8 names")
    else:
        landing = os.path.join(os.path.realpath(os.path.dirname(target)), os.path.basename(name))
        leaves_out = not is_within(landing, os.path.realpath(out.root))
        if leaves_out and is_within(landing, os.path.realpath(context.source.whole.root)):
            raise VideoError("name-conflict", f"a link in the output leads {name} into the source")
    is_recorded = any(prior.output == name for prior in job.replaces)
    # A file with our signature and no record is from a run that was killed.
    is_unknown = (
        job.source.is_video and not (context.options.overwrite or is_recorded) and out.stat(name)
    )
    if is_unknown and f"{SIGNATURE}\0".encode() not in (out.read(name, 4096) or b""):
        raise VideoError(
            "name-conflict", f"{name} exists, and vidprep did not write it; see --overwrite"
        )


def _publish(context: Context, job: Job, path: str, name: str) -> None:
    try:
        _check_target(context, job, name)
        with context.out.blamed():
            try:
                context.out.publish(path, name)
            except OSError as error:
                if error.errno not in _NAME_CLASHES + _BAD_NAMES:
                    raise
                kind = "name-conflict" if error.errno in _NAME_CLASHES else "bad-name"
                raise VideoError(kind, f"cannot create {name}: {cause(error)}") from None
        pulse.beat()
    finally:
        with suppress(OSError):
            os.unlink(path)
