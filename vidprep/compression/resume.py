"""The decision of what a rerun redoes, from comparing each video with its previous records."""

from collections import Counter

import msgspec

from vidprep.compression.job import Job, Outcome, RemainingWork, Run
from vidprep.compression.stored import Stored
from vidprep.corpus.frame_times import lacks_source_times
from vidprep.corpus.naming import base_name
from vidprep.lists.entries import BAD_ROW, Selected, VideoList
from vidprep.lists.matching import Matcher
from vidprep.manifest.records import FAILED, RETIRED, Record, failed_record, retired, was_found
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.source import CONTAINER_FAULTS, Problem, Source

Spans = tuple[Span | None, ...]


class Resume:
    """The judge of which outputs of each video are done, and which a run must still make."""

    def __init__(self, run: Run, stored: Stored) -> None:
        self._run, self._stored, self._index, self._layout = run, stored, stored.index, run.layout
        self._digest = run.recipe.digest
        self._names = stored.names
        self._reported: set[str] = set()
        self._missing = [(name,) for name in stored.index.failed_with("missing")]
        self._arrivals: Matcher[None] = Matcher(self._missing, run.source.whole.root)

    def remaining_work(self, selected: Selected) -> RemainingWork:
        item = selected.item
        previous = self._index.records_of(item.name)
        if isinstance(item, Problem):
            return RemainingWork(item, None, self._problem(item, selected.spans, previous))
        is_guarded = item.is_named_by_row and not self._run.options.overwrite
        for old in previous if is_guarded else ():
            if old.source_crc and old.source_crc != item.crc:  # Lists may hold this name.
                why = (
                    f"its row now holds another video; to renumber, add {option('overwrite', True)}"
                )
                moved = Problem(item.name, "name-conflict", why)
                outcome = self._problem(moved, selected.spans, previous, old.source_crc)
                return RemainingWork(item, None, outcome)
        if self._is_whole_and_done(item, selected.spans, previous):
            job, outcome = None, Outcome(skipped=1)
        else:
            job, outcome = self._video(item, selected.spans, previous)
        if job and self._run.out.local_path("") is None:
            start = self._layout.name_pattern(job.name).partition("*")[0]
            job.are_names_free = not self._stored.remote_sizes.has_prefix(start)
        if self._missing:
            self._arrivals.offer(item.name, None)
        for alias in selected.aliases:
            outcome.records += self._retire_failures(alias)
        return RemainingWork(item, job, outcome)

    def _fits(self, record: Record, source: Source, base: str) -> bool:
        """Tell whether a record matches the run's settings, and the source's size and CRC."""
        return (
            record.before is not None
            and record.recipe == self._digest
            and record.before.bytes == source.size
            and record.source_crc == source.crc
            and self._layout.produced(record)
            and self._layout.has_name(record, base)
            and (record.strict or not self._run.options.strict)
        )

    def _is_done(self, record: Record, source: Source) -> bool:
        """Tell whether a record's output can be skipped by mtimes alone, with no hash check."""
        if record.source_mtime != source.mtime:
            return False
        if not record.source_sha256 or lacks_source_times(record):  # A worker completes these.
            return self._run.options.dry_run
        # A member of a tar has no CRC, and the programs that write tars often fix its mtime.
        # A record of Parquet gets its file's new mtime, so that lists need not read the videos.
        has_own_proof = (source.crc is not None and source.kind != "parquet") or not source.archive
        return has_own_proof or record.is_of_archive(source.archive_mtime)

    def _is_whole_and_done(self, source: Source, spans: Spans, previous: list[Record]) -> bool:
        """Tell quickly whether a plain file's one output is done, as nearly all are in a rerun."""
        if len(previous) != 1 or spans != (None,) or source.archive or previous[0].span:
            return False
        (record,) = previous
        name = record.output_name or ""
        return (
            self._is_done(record, source)
            and self._fits(record, source, name)
            and self._names.may_keep(source, name)
            and not self._names.is_anothers(source, record)
            and self._stored.has_output(record)
        )

    def _video(
        self, source: Source, spans: Spans, previous: list[Record]
    ) -> tuple[Job | None, Outcome]:
        """Return a Job (or None) for the spans with a missing or stale output, and the skips."""
        layout = self._layout
        previous = [
            _without_output(record) if self._names.is_anothers(source, record) else record
            for record in previous
        ]
        base = self._names.assign(source, previous, in_tar=layout.keeps_in_tar(source))
        if isinstance(base, Problem):
            return None, self._problem(base, spans, previous)
        current = [record for record in previous if record.status != RETIRED]
        intact = [record for record in current if self._stored.has_output(record)]
        fitting = {record.span: record for record in intact if self._fits(record, source, base)}
        done = {span for span, record in fitting.items() if self._is_done(record, source)}
        known = next(iter(fitting.values()), None)
        skipped: set[Span | None] = set()
        lacking, touched = [], []
        for span in spans:
            due = layout.due(span, known)
            has_leftovers = not layout.is_listed and len(current) > len(due)
            if done.issuperset(due) and not has_leftovers:
                skipped.update(due)
                continue
            lacking.append(span)
            if all(each in fitting for each in due):
                touched += [fitting[at] for at in due if layout.segment_of(fitting[at]) == span]
        if not lacking:
            return None, Outcome(skipped=len(skipped))
        redone = {None, *lacking}
        job = Job(
            source,
            base,
            tuple(lacking),
            replaces=tuple(record for record in current if layout.segment_of(record) in redone),
            intact=frozenset(record.span for record in intact),
            touched=tuple(touched),
            previous_time=_latest_time(previous),
        )
        return job, Outcome(skipped=len(skipped))

    def _problem(
        self, problem: Problem, spans: Spans, previous: list[Record], crc: int | None = None
    ) -> Outcome:
        """Return an unusable source's failures. Outputs of a deleted source count as skipped."""
        self._reported.add(problem.name)
        intact = [record for record in previous if self._stored.has_output(record)]
        latest, held = _latest_time(previous), next(filter(None, map(base_name, previous)), None)
        failures = [
            failed_record(
                problem.name,
                span,
                problem,
                latest,
                recipe=self._digest,
                reserved=held,
                source_crc=crc,
            )
            for span in spans
        ]
        outcome = Outcome.of_failures(failures, intact, self._layout)
        if problem.kind != "missing":
            return outcome
        # A source may be deleted once it is compressed.
        outputs = Counter(map(self._layout.segment_of, intact))
        kept = [each.span for each in outcome.failed_redos]
        skipped = sum(max(1, outputs[span]) if span else len(intact) for span in kept)
        return Outcome(outcome.records, skipped=skipped)

    def resolved_failures(self, videos: VideoList | None) -> Outcome:
        """Return records that retire past failures of folders, archives and list rows now fixed.

        No video's record replaces these, so call this once every source has been seen.
        """
        resolved = []
        for (name,) in self._missing:
            match = self._arrivals.match((name,))
            if match and name not in match.sources:
                resolved.append(name)
        for name in self._index.failed_with(*CONTAINER_FAULTS):
            if not any(map(was_found, self._index.records_of(name))):  # Else it is a member.
                resolved.append(name)
        if videos:  # Their bad rows may have been mended.
            starts = tuple(each.name + end for each in videos.lists for end in (", ", "?"))
            resolved += [n for n in self._index.failed_with(BAD_ROW) if n.startswith(starts)]
        shard = self._run.options.shard
        own = (name for name in resolved if shard.holds(name) and name not in self._reported)
        return Outcome([record for name in own for record in self._retire_failures(name)])

    def _retire_failures(self, name: str) -> list[Record]:
        """Return records that retire the failures under `name` for which no file was found."""
        failures = (each for each in self._index.records_of(name) if each.status == FAILED)
        return [retired(record) for record in failures if not was_found(record)]


def _without_output(record: Record) -> Record:
    return msgspec.structs.replace(record, status=FAILED, output=None, reserved=None)


def _latest_time(records: list[Record]) -> float:
    return max((record.written for record in records), default=0)
