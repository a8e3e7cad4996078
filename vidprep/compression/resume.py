"""The jobs of a run: what the rules make of each source and its earlier records."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from vidprep.compression.job import ONE_SKIPPED, Job, Outcome, Run, Work, of_failures
from vidprep.compression.rules import Step, plan
from vidprep.compression.stored import Stored
from vidprep.corpus.frame_times import frame_clock
from vidprep.corpus.naming import base_name
from vidprep.errors import VideoError
from vidprep.lists.entries import BAD_ROW, Selected, VideoList
from vidprep.lists.matching import Matcher
from vidprep.manifest.records import (
    Done,
    Failed,
    Gone,
    Record,
    failed_record,
    only_done,
    retired,
    was_found,
)
from vidprep.manifest.versions import compare, found_version, recorded_version
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.source import CONTAINER_FAULTS, ArchiveEnd, Problem, Source

Spans = tuple[Span | None, ...]


class Resume:
    """Decides which outputs a rerun can skip, and makes jobs of the rest."""

    def __init__(self, run: Run, stored: Stored) -> None:
        self._run, self._stored, self._index, self._layout = run, stored, stored.index, run.layout
        self._digest, self._names, self._options = run.recipe.digest, stored.names, run.options
        self._reported: set[str] = set()
        self._missing = [(name,) for name in stored.index.failed_with("missing")]
        self._arrivals: Matcher[None] = Matcher(self._missing, run.source.whole.root)

    def work(
        self, found: Iterable[Selected | ArchiveEnd], videos: VideoList | None
    ) -> Iterator[Work]:
        """Yield a Work for each item found. Only videos get jobs here."""
        for selected in found:
            if isinstance(selected, ArchiveEnd):
                yield Work(selected)
                continue
            item, spans, aliases = selected
            if isinstance(item, Problem):
                previous = self._index.records_of(item.name)
                yield Work(item, None, self._problem(item, spans, previous))
                continue
            yield self._video(item, spans) if item.is_video else Work(item)
            if self._missing and item.is_video:
                self._arrivals.offer(item.name, None)
                yield from map(self._retire_failures, aliases)
        yield from map(self._retire_failures, self._mended(videos))

    def _video(self, source: Source, spans: Spans) -> Work:
        """Return a job for the spans with a missing or stale output, and count the others."""
        previous, found = self._index.records_of(source.name), found_version(source)
        records = self._names.uncontested_records(source, previous)
        base = self._names.assign(source, records, in_tar=self._layout.keeps_in_tar(source))
        if isinstance(base, Problem):
            return Work(source, None, self._problem(base, spans, records))
        steps: dict[Span | None, Step] = {}
        intact: dict[Span | None, Done] = {}
        for old in records:
            if isinstance(old, Done) and self._stored.has_output(old):
                intact[old.span] = old
            steps[old.span] = plan(
                compare(recorded_version(old), found),
                is_current=old.span in intact and self._has_settings(old, base),
                holds_name=source.is_named_by_row and _may_be_in_a_list(old),
                overwrite=self._options.overwrite,
            )
            if steps[old.span] == "refuse":
                why = f"its row's video has changed; to renumber, add {option('overwrite', True)}"
                moved = Problem(source.name, "name-conflict", why)
                return Work(source, None, self._problem(moved, spans, records, old.source_crc))
        if steps == {None: "skip"}:  # A fast path for the usual case in a rerun.
            return Work(source, None, ONE_SKIPPED)
        job = Job(source, base, spans, previous_time=_latest_time(previous))
        current = [old for old in records if not isinstance(old, Gone)]
        if self._run.counting:
            same = [old for old in records if compare(recorded_version(old), found) != "changed"]
            job.spans = self._in_seconds(spans, same)
            if job.spans == (None,):
                job.frames, job.intact, job.replaces = spans, tuple(intact.values()), tuple(current)
                return Work(source, job)
        return self._for_spans(job, steps, intact, current)

    def _in_seconds(self, spans: Spans, records: list[Record]) -> Spans:
        """Convert spans from frames to seconds. If no record gives a rate, return `(None,)`."""
        if not (counting := self._run.counting):
            return spans
        with suppress(VideoError):
            for record in only_done(records):
                return counting.spans(spans, frame_clock(record))
        return (None,)

    def _for_spans(
        self,
        job: Job,
        steps: dict[Span | None, Step],
        intact: dict[Span | None, Done],
        current: list[Record],
    ) -> Work:
        """Narrow a job to the spans that are not fully done, and count the skipped outputs."""
        layout, lacking, to_confirm = self._layout, [], []
        known = next((old for old in intact.values() if steps[old.span] != "make"), None)
        skipped: set[Span | None] = set()
        for span in job.spans:
            due = layout.due(span, known)
            needs = {steps.get(each, "make") for each in due}
            if needs == {"skip"} and (layout.has_segments or len(current) == len(due)):
                skipped.update(due)
                continue
            lacking.append(span)
            if "make" not in needs:
                to_confirm += [intact[at] for at in due if layout.segment_of(intact[at]) == span]
        if not lacking:
            return Work(job.source, None, Outcome(skipped=len(skipped)))
        redone, start = {None, *lacking}, layout.name_pattern(job.name).partition("*")[0]
        job.spans, job.to_confirm = tuple(lacking), tuple(to_confirm)
        job.replaces = tuple(old for old in current if layout.segment_of(old) in redone)
        job.intact = tuple(old for old in intact.values() if layout.segment_of(old) in redone)
        job.are_names_free = self._stored.lists_nothing(start)
        return Work(job.source, job, Outcome(skipped=len(skipped)))

    def _has_settings(self, record: Record, base: str) -> bool:
        return (
            record.recipe == self._digest
            and self._layout.produced(record)
            and self._layout.has_name(record, base)
            and (record.strict or not self._options.strict)
        )

    def _problem(
        self, problem: Problem, spans: Spans, previous: list[Record], crc: int | None = None
    ) -> Outcome:
        """Return an unusable source's failures. Outputs of a deleted source count as skipped."""
        self._reported.add(problem.name)
        spans = self._in_seconds(spans, previous)
        intact = [old for old in previous if isinstance(old, Done) and self._stored.has_output(old)]
        held = next(filter(None, map(base_name, previous)), None)
        fields = {"recipe": self._digest, "reserved": held, "source_crc": crc}
        latest = _latest_time(previous)
        failures = [failed_record(problem.name, span, problem, latest, **fields) for span in spans]
        outcome = of_failures(failures, intact, self._layout)
        if problem.kind != "missing":
            return outcome
        # A source may be deleted once it is compressed.
        outputs = Counter(map(self._layout.segment_of, intact))
        kept = [each.span for each in outcome.failed_redos]
        skipped = sum(max(1, outputs[span]) if span else len(intact) for span in kept)
        return Outcome(outcome.records, skipped=skipped)

    def _mended(self, videos: VideoList | None) -> Iterator[str]:
        """Yield the folders, archives and rows that no longer fail, once all sources are seen."""
        index, shard = self._index, self._run.options.shard
        matches = ((name, self._arrivals.match((name,))) for (name,) in self._missing)
        names = [name for name, match in matches if match and name not in match.sources]
        names += index.failed_with(*CONTAINER_FAULTS)
        if videos:
            starts = tuple(each.name + end for each in videos.lists for end in (", ", "?"))
            names += [name for name in index.failed_with(BAD_ROW) if name.startswith(starts)]
        return (name for name in names if shard.holds(name) and name not in self._reported)

    def _retire_failures(self, name: str) -> Work:
        """Retire the failures under `name` for which no file was found."""
        failures = (each for each in self._index.records_of(name) if isinstance(each, Failed))
        return Work(None, None, Outcome([retired(old) for old in failures if not was_found(old)]))


def _latest_time(records: list[Record]) -> float:
    return max((record.written for record in records), default=0)


def _may_be_in_a_list(record: Record) -> bool:
    """Tell whether a row's video has ever had an output, so that a remapped list may name it."""
    if isinstance(record, Failed) and record.error.kind != "name-conflict":
        return bool(record.source_crc and record.reserved)
    return bool(record.source_crc)
