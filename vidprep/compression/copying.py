"""A worker's copying of one side file into OUT, under each name that it has there."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from vidprep.compression.commit import Commit, apply
from vidprep.compression.job import Job, Outcome, Run, joined
from vidprep.compression.rules import Facts, Present, settle
from vidprep.corpus.result_file import read_receipt
from vidprep.corpus.side_files import owning_stem, stem_in_out
from vidprep.errors import VideoError
from vidprep.manifest.records import SideFileRecord, time_after
from vidprep.settings import option
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.unfinished import doubt_of_copy
from vidprep.storage.hashing import sha256_in, sha256_of_file
from vidprep.storage.own_files import remove_file_or_folder
from vidprep.text import escape


@contextmanager
def _fetched(run: Run, job: Job) -> Iterator[tuple[str, str]]:
    """Yield the path and the hash of a temporary copy of a side file."""
    fetcher = shared_fetcher(run.source, run.id)
    path = job.source.copy or fetcher.copy(job.source, run.out.temporary_folder)
    try:
        with run.out.storage_errors(), open(path, "rb") as file:
            sha256 = sha256_of_file(file)
        yield path, sha256
    finally:
        remove_file_or_folder(path)


def _doubt(run: Run, name: str, path: str) -> str | None:
    with run.out.storage_errors("read"), run.out.open(name) as old, open(path, "rb") as new:
        return doubt_of_copy(name, old, new)


def unfinished_side_file(run: Run, job: Job) -> str | None:
    """Return why a side file would not replace its earlier copies, or None if it would."""
    with _fetched(run, job) as (path, sha256):
        for name, old in job.copies.items():
            if old and old.sha256 not in (sha256, None) and sha256_in(run.out, name) == old.sha256:
                doubt = _doubt(run, name, path)
                return doubt and f"its side file {job.source.name} {doubt}"
    return None


def copy_with_video(run: Run, job: Job, outcome: Outcome) -> Outcome:
    """Renew a just-replaced video's side files, so that they match even if the run is stopped."""
    outcomes, stems = [outcome], set(map(stem_in_out, outcome.records))
    for side in job.sides if outcome.records and not outcome.failed_redos else ():
        copies = {name: old for name, old in side.copies.items() if owning_stem(name, stems)}
        if copies and len(side.videos) == 1:  # A shared side file waits for all its videos.
            with suppress(VideoError):  # The side file's later job reports any fault.
                done = copy_side_file(run, replace(side, copies=copies))
                if done.copied:
                    outcomes.append(Outcome(notes=done.notes, copied=done.copied))
    return joined(outcomes)


def copy_side_file(run: Run, job: Job) -> Outcome:
    with _fetched(run, job) as (path, sha256):
        *others, last = job.copies
        outcomes = []
        for name in others:
            with run.out.temporary_file() as another:
                shutil.copyfile(path, another)
                outcomes.append(_copy(run, job, name, str(another), sha256))
        outcome = joined([*outcomes, _copy(run, job, last, path, sha256)])
    return outcome._replace(failed_redos=outcome.failed_redos[:1])


def _copy(run: Run, job: Job, name: str, path: str, in_source: str) -> Outcome:
    """Move a side file into OUT, unless the copy there is equal or must stay."""
    source, old = job.source, job.copies[name]
    copied_last, in_out = old and old.sha256, sha256_in(run.out, name)
    record = SideFileRecord(
        side_file=escape(name),
        source=escape(source.name),
        written=time_after(old.written if old else 0),
        sha256=in_source,
        source_bytes=source.size,
        source_mtime=source.archive_mtime or source.mtime,
    )
    if in_out and in_source in (in_out, copied_last):
        return Outcome(notes=[record])
    present: Present = "nothing" if not in_out else "ours" if in_out == copied_last else "edited"
    doubt = _doubt(run, name, path) if present == "ours" else None
    # A lost copy of an unchanged file still matches its video.
    states = set(job.videos.values()) if in_source != copied_last else set()
    facts = Facts(
        present, is_doubted=bool(doubt) or "absent" in states, partner_stays="failing" in states
    )
    if settle(facts, overwrite=run.options.overwrite) == "publish":
        apply(Commit({name: path}), run.out, run.source)
        return Outcome(notes=[record], copied=[name])
    if doubt:
        advice = f"if that is intended, delete its copy or add {option('overwrite', True)}"
        error = VideoError("damaged", f"the file has changed, and {doubt}; {advice}")
        return Outcome(failed_redos=[job.failed_record(run, None, error)])
    if present != "edited":
        gone = "is gone or excluded; prune it, or delete the copy"
        why = "has failed" if facts.partner_stays else gone
        return Outcome(warnings=[f"{name} stays with the earlier output, since its video {why}"])
    written, read = read_receipt(run.out, run.out.child(name))
    if written == in_out and read == in_source:  # The copy is `remap`'s version of this source.
        return Outcome(notes=[record])
    if written == in_out:
        places = run.out, run.source.store.child(source.name), run.out.child(name)
        command = shlex.join(["vidprep", "remap", *map(str, places[:2]), "-o", str(places[2])])
        return Outcome(warnings=[f"{name} has changed in the source; remap it again: {command}"])
    advice = "so the one in the output is kept; delete it to get the source's"
    if copied_last:  # Without a new record, every run says so until the user decides.
        return Outcome(warnings=[f"{name} has changed in the source and the output, {advice}"])
    return Outcome(notes=[record], warnings=[f"{name} differs from its source, {advice}"])
