"""Deciding what each selected source still needs, and under which name."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from vidprep.corpus.header import HEADER, SNAPSHOT
from vidprep.corpus.ledger import Ledger, Prior
from vidprep.corpus.matching import Matcher
from vidprep.corpus.naming import possible_outputs, span_output, without_extension
from vidprep.corpus.selection import Selected
from vidprep.corpus.shard import Shard
from vidprep.corpus.source import Problem, Source
from vidprep.records import FAILED, OK, RETIRED, Record, Span, failure, new_record
from vidprep.run.job import Context, Job, stamp

# Failures of a whole folder or archive, which no video's record ever replaces.
_CONTAINER_FAULTS = ("unreadable-folder", "damaged-archive")


@dataclass
class Step:
    job: Job | None = None
    records: list[Record] = field(default_factory=list)
    """Those that need no work: failures, and retirements of stale ones."""
    skipped: int = 0


class Resume:
    def __init__(self, context: Context, ledger: Ledger) -> None:
        self._context, self._ledger = context, ledger
        self._digest = context.recipe.digest
        self._reported: set[str] = set()
        self._missing = [(name,) for name in ledger.failed_with("missing")]
        self._arrivals: Matcher[None] = Matcher(self._missing, context.source.whole.root)

    def step(self, selected: Selected) -> Step:
        item = selected.item
        if isinstance(item, Source) and not item.is_video:
            return self._copy(item)
        priors = self._ledger.priors(item.name)
        if isinstance(item, Problem):
            return self._problem(item, selected.spans, priors)
        step = self._video(item, selected.spans, priors)
        if self._missing:
            self._arrivals.offer(item.name, None)
        for alias in selected.aliases:
            step.records += self._retire_failures(alias)
        return step

    def healed(self, shard: Shard) -> Iterator[Record]:
        """After the walk: retire the failures of what now reads well, or has now arrived."""
        for (name,) in self._missing:
            match = self._arrivals.match((name,))
            is_mine = shard.holds(name) and name not in self._reported
            if is_mine and match and name not in match.sources:
                yield from self._retire_failures(name)
        for name in self._ledger.failed_with(*_CONTAINER_FAULTS):
            is_member = any(prior.stamp[1] is not None for prior in self._ledger.priors(name))
            if name not in self._reported and not is_member and shard.holds(name):
                yield from self._retire_failures(name)

    def _retire_failures(self, name: str) -> list[Record]:
        return [
            new_record(name, span=prior.span, status=RETIRED, written=stamp(prior.written))
            for prior in self._ledger.priors(name)
            if prior.status == FAILED and prior.stamp[1] is None
        ]

    def _problem(
        self, problem: Problem, spans: tuple[Span | None, ...], priors: list[Prior]
    ) -> Step:
        self._reported.add(problem.name)
        if problem.kind == "missing":  # A source that has vanished keeps its output.
            intact = {prior.span for prior in priors if self._is_intact(prior)}
            if intact and self._context.options.chunk:
                return Step(skipped=len(intact))
            lacking = tuple(span for span in spans if span not in intact)
            skipped, spans = len(spans) - len(lacking), lacking
        else:
            skipped = 0
        records = [
            new_record(
                problem.name,
                span=span,
                status=FAILED,
                recipe=self._digest,
                written=stamp(max((prior.written for prior in priors), default=0)),
                error=failure(problem.kind, problem.message),
                reserved=next((prior.name for prior in priors if prior.name), None),
            )
            for span in spans
        ]
        return Step(records=records, skipped=skipped)

    def _is_intact(self, prior: Prior) -> bool:
        return prior.status == OK and self._ledger.size_of(prior.output or "") == prior.bytes

    def _is_done(self, prior: Prior, source: Source, name: str) -> bool:
        return (
            prior.recipe == self._digest
            and prior.stamp == (source.size, source.mtime, source.crc)
            and prior.output
            == span_output(name, prior.span, is_chunk=bool(self._context.options.chunk))
            and (prior.strict or not self._context.options.strict)
            and self._is_intact(prior)
        )

    def _name(self, source: Source, priors: list[Prior]) -> str | Problem:
        landing = source.name
        if source.archive:
            landing = without_extension(source.archive) + source.name.removeprefix(source.archive)
        wanted = source.outputs
        if self._context.recipe.keep_names and source.kind != "lmdb":
            wanted = (landing,)
        for prior in priors:  # A name once recorded stays, whatever has appeared beside it since.
            if prior.name and (
                prior.name in wanted
                or (not self._context.recipe.keep_names and prior.name in possible_outputs(landing))
            ):
                return prior.name
        holder = "another file of its folder"
        for name in wanted:
            if (holder := self._ledger.claim(name, source.name)) == source.name:
                return name
        return Problem(source.name, "name-conflict", f"its output's name belongs to {holder}")

    def _video(self, source: Source, spans: tuple[Span | None, ...], priors: list[Prior]) -> Step:
        name = self._name(source, priors)
        if isinstance(name, Problem):
            return self._problem(name, spans, priors)
        live = [prior for prior in priors if prior.status != RETIRED]
        if self._context.options.chunk:
            if _covers(live, self._context.options.chunk) and all(
                self._is_done(p, source, name) for p in live
            ):
                return Step(skipped=len(live))
            lacking, replaces = spans, live
        else:
            done = {p.span for p in live if p.span in spans and self._is_done(p, source, name)}
            lacking = tuple(span for span in spans if span not in done)
            if not lacking:
                return Step(skipped=len(spans))
            # Segments that this list does not name stay; what another layout left does not.
            replaces = [
                prior
                for prior in live
                if prior.span in lacking
                or None in (prior.span, *lacking)
                or prior.output not in (None, span_output(name, prior.span, is_chunk=False))
            ]
        after = max((prior.written for prior in priors), default=0)
        job = Job(source, name, lacking, tuple(replaces), after)
        return Step(job, skipped=len(spans) - len(lacking))

    def _copy(self, source: Source) -> Step:
        (name,) = source.outputs
        if name in (HEADER, SNAPSHOT):
            return Step()
        is_current = self._ledger.size_of(name) == source.size
        if (
            is_current
            and self._context.out.local_path(name)
            and (copy := self._context.out.stat(name))
        ):
            is_current = copy.mtime >= (source.mtime or 0)
        return Step(None if is_current else Job(source, name))


def _covers(chunks: list[Prior], seconds: int) -> bool:
    """Are these all of a video's chunks, at this length?"""
    duration = chunks[0].duration if chunks else None
    if duration is None or duration - len(chunks) * seconds > 0.000501:
        return False
    wanted = [(n * seconds, min((n + 1) * seconds, duration)) for n in range(len(chunks))]
    return [chunk.span for chunk in chunks] == wanted
