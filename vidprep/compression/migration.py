"""The step that brings an older release's records up to date, before a run reads them.

Records up to 0.3 do not name their archive, and those up to 0.2 lack its mtime and the frame times
of some segments. vidprep 0.1 stored no hash, and misread some cut and joined sources.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from msgspec.structs import replace

from vidprep.compression.job import Job, Outcome, Run, Work
from vidprep.compression.stored import Stored
from vidprep.corpus.frame_times import lacks_source_times, with_source_times
from vidprep.corpus.naming import base_name
from vidprep.manifest.records import Done, only_done, spelled
from vidprep.manifest.versions import compare, found_version, recorded_version
from vidprep.sources.archives import SourceFinder
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.file_types import enclosing_archives
from vidprep.sources.source import Source
from vidprep.storage.hashing import sha256_of_file
from vidprep.storage.own_files import remove_file_or_folder
from vidprep.storage.store import Stat


def migration_work(run: Run, stored: Stored, finder: SourceFinder) -> Iterator[Work]:
    """Yield the Work that completes old records. Those that only gain fields keep their times."""
    stat, old_records = lru_cache(maxsize=4)(finder.stat), stored.index.records_of_old_releases()
    for name, group in groupby(only_done(old_records), lambda old: old.source_name):
        records = [*group]
        if candidates := enclosing_archives(f"{name}/"):
            archive = next(filter(stat, candidates), "")
            if not archive and run.source.store.is_absent(name):  # The source is gone.
                continue
            records = [
                _in_archive(old, archive, stat(archive) if archive else None) for old in records
            ]
            yield Work(None, None, Outcome(notes=records))
        due = [old for old in records if _needs_its_source(run, stored, old)]
        source = finder.find(name) if due and not run.options.dry_run else None
        if source and all(_is_untouched(source, old) for old in due):
            spans = tuple(dict.fromkeys(map(run.layout.segment_of, due)))
            job = Job(source, base_name(due[0]) or "", spans)
            job.replaces = job.intact = tuple(due)
            job.previous_time, job.function = max(old.written for old in due), f"{__name__}:repair"
            yield Work(source, job)


def _in_archive(old: Done, archive: str, stat: Stat | None) -> Done:
    """Return a record with its archive's name, and its mtime if that is older than the record."""
    if old.archive_mtime is None and stat and stat.mtime <= old.written:
        old = replace(old, archive_mtime=stat.mtime)
    return replace(old, archive=spelled(archive, old.source_name))


def _needs_its_source(run: Run, stored: Stored, old: Done) -> bool:
    stays = old.recipe == run.recipe.digest and run.layout.produced(old)
    return (not old.source_sha256 or lacks_source_times(old)) and stays and stored.has_output(old)


def _is_untouched(source: Source, old: Done) -> bool:
    change = compare(recorded_version(old), found_version(source))
    return change != "changed" and old.source_mtime == source.mtime


def repair(run: Run, job: Job, threads: int) -> Outcome:
    """In a worker, give old records their hash and times, or replace outputs that 0.1 got wrong."""
    from vidprep.compression.encoding import encode  # Late, since these need PyAV.
    from vidprep.compression.publish import conclude
    from vidprep.compression.work import came_out_alike

    records = [*job.intact]
    with shared_fetcher(run.source, run.id).local(job.source) as path, open(path, "rb") as file:
        sha256 = sha256_of_file(file)
        if any(old.source_sha256 not in (sha256, None) for old in records):
            return Outcome()
        if not all(old.source_sha256 for old in records) and not _passes_probe(run, job, path):
            outputs, errors = encode(run, job, path, sha256, threads)
            if errors or not came_out_alike(records, [*outputs.values()]):
                return conclude(run, job, outputs, errors)
            for each in outputs:
                remove_file_or_folder(each)
        if any(map(lacks_source_times, records)):
            records = with_source_times(records, path)
    fields = job.source_fields(run) | {"source_sha256": sha256}
    return Outcome(notes=[replace(old, **fields) for old in records])


def _passes_probe(run: Run, job: Job, path: str) -> bool:
    """Tell whether a source's packets confirm its records' frame numbers. False means unproven."""
    from vidprep.media.engine import Engine
    from vidprep.media.plan import Plan
    from vidprep.media.probe import probe
    from vidprep.media.transcode import Request, plan_outputs

    source = probe(path)
    timeline, packets = source.timeline, source.clock.packets
    # Reordered frames that have no timestamps are confirmed only by decoding them.
    if timeline is None or (timeline.pts is None and source.clock.delay):
        return False
    if any(old.before.frames != len(timeline.ticks) for old in job.intact):
        return False
    if not (packets.hidden or packets.starts_mid_gop):
        return True
    plans = plan_outputs(Request(path, run.layout, Engine(), job.spans), source, timeline)
    planned = {span: list(plan.frames) for span, plan in plans if isinstance(plan, Plan)}
    every_frame = list(range(len(timeline.ticks)))
    return all(planned.get(old.span) == (old.source_frames or every_frame) for old in job.intact)
