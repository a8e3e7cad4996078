"""Dispatch of a scan's work: examining new sources, and test-compressing a sample."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import msgspec

from vidprep.errors import VideoError, logger
from vidprep.inventory.findings import (
    Finding,
    Part,
    ScanSettings,
    decode_finding,
    is_current,
    version_of,
)
from vidprep.inventory.prediction import Cost, SampleableRow
from vidprep.inventory.saved import SavedFindings
from vidprep.lists.entries import Selected
from vidprep.manifest.records import failure
from vidprep.media.description import Span
from vidprep.progress import Progress
from vidprep.sources.archives import SourceFinder
from vidprep.sources.source import ArchiveEnd, Problem, Source
from vidprep.text import escape, unescape
from vidprep.workers.executor import Call, Executor

WORKER_MODULE = "vidprep.inventory.examine"
_PROGRESS_SECONDS = 0.1


def _failed(name: str, spans: Iterable[Span | None], error: Problem | VideoError) -> Finding:
    why = failure(error.kind, error.message)
    return Finding(source=escape(name), parts=[Part(span=span, error=why) for span in spans])


@dataclass
class Scanner:
    """One scan run, which gathers the workers' findings in a scratch database and saves them."""

    finder: SourceFinder
    executor: Executor
    database: sqlite3.Connection
    saved: SavedFindings | None
    settings: ScanSettings
    run_id: str
    timeout: float
    skipped: int = 0
    other_shards: dict[str, object] = field(default_factory=dict)
    _started: int = 0
    _is_searching: bool = True

    def __post_init__(self) -> None:
        self.database.execute("CREATE TABLE findings (source, line, in_this_shard)")

    def findings(self) -> Iterator[Finding]:
        """Yield the findings, sorted by source name."""
        rows = self.database.execute("SELECT line FROM findings ORDER BY source")
        return (decode_finding(line) for (line,) in rows)

    def _keep(self, finding: Finding, *, in_this_shard: bool = True) -> None:
        row = finding.source, msgspec.json.encode(finding), in_this_shard
        self.database.execute("INSERT INTO findings VALUES (?, ?, ?)", row)

    def load_other_shards(self) -> bool:
        """Load the findings of other finished shards, and tell whether any are new or changed."""
        if not self.saved or (ended := self.saved.other_shards()) == self.other_shards:
            return False
        self.other_shards = ended
        self.database.execute("DELETE FROM findings WHERE NOT in_this_shard")
        for finding in self.saved.findings_in(ended):
            self._keep(finding, in_this_shard=False)
        return True

    def _spans_of_failure(self, spans: tuple[Span | None, ...]) -> tuple[Span | None, ...]:
        """Return a failed source's spans. Spans in frames need its rate, so they are left out."""
        return (None,) if self.settings.counting else spans

    def _task(self, source: Source, spans: tuple[Span | None, ...]) -> Call | None:
        earlier = self.saved.earlier(escape(source.name)) if self.saved else None
        # A source that could not be read is tried again, since the cause may have passed.
        if earlier and not (earlier.video and is_current(earlier, source)):
            earlier = None
        if earlier and earlier.request == self.settings.digest(spans):
            self._keep(earlier)
            self.skipped += 1
            return None
        self._started += 1
        arguments = self.finder.root, self.run_id, source, spans, self.settings, earlier
        return Call(f"{WORKER_MODULE}:examine", arguments, self.timeout, (source, spans))

    def _tasks(self, selected: Iterable[Selected | ArchiveEnd]) -> Iterator[Call | None]:
        for item, spans, _ in (each for each in selected if isinstance(each, Selected)):
            if isinstance(item, Problem):
                self._keep(_failed(item.name, self._spans_of_failure(spans), item))
            else:
                yield self._task(item, spans)
        self._is_searching = False

    def _add(self, task: Call, result: Finding | VideoError) -> None:
        source, spans = task.subject
        if isinstance(result, VideoError):
            self.finder.root.check_after(result)
            result = _failed(source.name, self._spans_of_failure(spans), result)
        result.bytes, result.version = source.size, version_of(source)
        result.request = self.settings.digest(spans)
        self._keep(result)
        if self.saved:
            self.saved.journal.add([result])

    def examine(
        self, selected: Iterable[Selected | ArchiveEnd], progress: Callable[[Progress], None] | None
    ) -> None:
        done, failed, due = 0, 0, 0.0
        for ended in self.executor.results(self._tasks(selected)):
            if ended:
                task, result = ended
                assert isinstance(task, Call)
                self._add(task, result)
                done += 1
                if isinstance(result, VideoError):
                    failed += 1
            if progress and (ended or time.monotonic() > due):
                due = time.monotonic() + _PROGRESS_SECONDS
                progress(Progress(done, self._started, failed, self.skipped, self._is_searching))

    def measure(self, sample: list[SampleableRow]) -> Iterator[tuple[SampleableRow, Cost]]:
        """Test-compress an excerpt of each video, and yield it with its Cost. Skip failures."""
        recipe = replace(self.settings.recipe, vf=None, tonemap=False)
        if recipe != self.settings.recipe:
            logger.warning("the prediction is made without vf and tonemap")
        tasks = (
            Call(
                "vidprep.inventory.excerpt:measure_cost",
                (self.finder.root, self.run_id, source, each.span, recipe),
                timeout=self.timeout,
                subject=each,
            )
            for each in sorted(sample, key=lambda each: each.source)
            if (source := self.finder.find(unescape(each.source)))
        )
        for task, cost in filter(None, self.executor.results(tasks)):
            assert isinstance(task, Call)
            if isinstance(cost, VideoError):
                logger.warning("%s is left out of the prediction: %s", task.subject.source, cost)
            else:
                yield task.subject, cost
