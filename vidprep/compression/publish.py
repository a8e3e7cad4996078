"""The end of a video's job: its outputs go into OUT as rules.py allows, and get records."""

from collections.abc import Mapping

from vidprep.compression.commit import Commit, apply, check_spelling, is_our_output, leaves_out
from vidprep.compression.job import Job, Outcome, Run, of_failures
from vidprep.compression.rules import Facts, Fault, settle
from vidprep.corpus.naming import base_name
from vidprep.errors import ReadError, VideoError
from vidprep.manifest.records import Done, requested_span, reserved_name, retired
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.storage.own_files import remove_file_or_folder

# These failures are about a source's content, and not about the machine or the storage.
_BAD_SOURCE = frozenset({
    "empty", "html", "lfs-pointer", "not-video", "playlist", "unreadable", "no-video",
    "unsupported-codec", "undecodable", "damaged", "too-large", "too-short",
})  # fmt: skip

Errors = dict[Span | None, VideoError]


def conclude(
    run: Run, job: Job, outputs: Mapping[str, Done], errors: Errors, *, was_read: bool = False
) -> Outcome:
    """Put a job's `outputs`, by their temporary paths, in the place of the earlier ones.

    An error blames the source only if it `was_read`, with the same hash before and after the job.
    """
    publish = {record.output_name: path for path, record in outputs.items()}
    first_error = None if outputs else next(iter(errors.values()), None)
    intact, kept, superseded = {old.span for old in job.intact}, [], []
    for old in job.replaces:
        if isinstance(old, Done) and old.output_name not in publish:
            error = errors.get(requested_span(old), first_error)
            fault = _fault(error, was_read, requested_span(old) in errors) if error else None
            facts = Facts("ours" if old.span in intact else "nothing", fault)
            verdict = settle(facts, overwrite=run.options.overwrite)
            if verdict == "keep":
                kept.append(old)
            elif verdict != "fail":
                superseded.append(old)
    failures = [job.failed_record(run, span, error) for span, error in errors.items()]
    outcome = of_failures(failures, kept, run.layout)
    records = [*outputs.values(), *outcome.records]
    current = {record.span for record in (*kept, *records)}
    records += [retired(old) for old in job.replaces if old.span not in current]
    if run.layout.keeps_in_tar(job.source):
        unpublished = [(job.source.name, path) for path in outputs]
        return outcome._replace(records=records, unpublished=unpublished)
    delete = [old.output_name for old in superseded]
    folders = [*filter(None, {base_name(old) for old in superseded if old.span})]
    try:
        for name in publish:
            _check_replaceable(run, job, name)
        swap = job.name if publish and _must_swap(run, job, {*delete}) else None
        apply(Commit(publish, delete, folders, swap), run.out, run.source)
    except VideoError as error:
        return conclude(run, job, {}, dict.fromkeys(job.spans, error) | errors)
    finally:
        for path in outputs:
            remove_file_or_folder(path)
    return outcome._replace(records=records)


def _fault(error: VideoError, was_read: bool, is_asked: bool) -> Fault:
    is_bad = error.kind in _BAD_SOURCE or (error.kind == "span-out-of-range" and is_asked)
    return "source" if is_bad and was_read and not isinstance(error, ReadError) else "machine"


def _must_swap(run: Run, job: Job, superseded: set[str]) -> bool:
    """Tell whether OUT has a file where a job needs a folder, or the reverse. Raise if not ours."""
    out, base, pattern = run.out, job.name, run.layout.name_pattern(job.name)
    if not out.is_local:
        return False
    if pattern.startswith(f"{base}/") and out.stat(base):
        in_the_way = [base]
    elif pattern == base and out.folder_state(base) != "absent":
        in_the_way = [f"{base}/{name}" for name in out.child(base).list_root()]
    else:
        return False
    for name in in_the_way:
        # A folder may hold other sources' outputs, unless this source held its name before.
        may_be_ours = name == base or job.holds_its_name
        if name not in superseded and not (may_be_ours and is_our_output(out, name)):
            raise VideoError("name-conflict", f"{name} is in the way; move or delete it")
    return True


def _check_replaceable(run: Run, job: Job, name: str) -> None:
    """Refuse to replace a file that vidprep did not write for this source."""
    out = run.out
    if job.are_names_free or not out.stat(name):
        return
    if any(name in (old.output_name, reserved_name(old)) for old in job.replaces):
        return
    check_spelling(out, name)
    # A file with our signature and no record is from a run that was killed.
    facts = Facts("ours" if is_our_output(out, name) else "foreign")
    if facts.present == "foreign" and leaves_out(out, name):
        raise VideoError("name-conflict", f"a link in the output leads {name} to another file")
    if settle(facts, overwrite=run.options.overwrite) == "keep":
        message = f"{name} exists, and vidprep did not write it; see {option('overwrite', True)}"
        raise VideoError("name-conflict", message)
