"""What a report shows: the manifest's totals, and the latest or fresh measurements."""

import logging
import math
from array import array
from collections import Counter
from dataclasses import dataclass, field

from vidprep.corpus.header import open_corpus
from vidprep.corpus.locations import Location
from vidprep.corpus.naming import is_video
from vidprep.corpus.snapshot import read_records
from vidprep.corpus.status import Tally
from vidprep.corpus.store import Store
from vidprep.errors import UsageError
from vidprep.evaluate import memo
from vidprep.evaluate.bench import BenchResult, bench
from vidprep.evaluate.fidelity.metrics import Pixels
from vidprep.evaluate.inspection import DEFAULT_FRAMES, Inspector, VideoCheck
from vidprep.evaluate.pairs import Corpus
from vidprep.evaluate.verify import VerifyResult, verify, worst_first
from vidprep.records import Record
from vidprep.run.child import Child

logger = logging.getLogger("vidprep")

_SAMPLE = 48
_BENCH_SECONDS = 25
_WORST = 6
_MAX_SIZES = 10_000


@dataclass(frozen=True)
class Exhibit:
    check: VideoCheck
    output: Pixels
    source: Pixels


@dataclass
class Findings:
    out: str
    source: str
    recipe: dict[str, object]
    versions: dict[str, str]
    tally: Tally = field(default_factory=Tally)
    sizes: Counter[str] = field(default_factory=Counter)
    rates: Counter[str] = field(default_factory=Counter)
    lengths: "array[float]" = field(default_factory=lambda: array("f"))
    warned: dict[str, str] = field(default_factory=dict)
    """For each warning, one source that has it."""
    verified: VerifyResult | None = None
    benched: BenchResult | None = None
    exhibits: list[Exhibit] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, record: Record) -> None:
        seen = self.tally.videos
        self.tally.add(record)
        for warning in record.warnings:
            self.warned.setdefault(warning, record.source)
        if (before := record.before) and self.tally.videos > seen:
            size = f"{before.width}x{before.height}"
            self.sizes[size if size in self.sizes or len(self.sizes) < _MAX_SIZES else "other"] += 1
            self.rates[f"{before.fps:.0f}" if before.fps >= 1 else "under 1"] += 1
            self.lengths.append(before.duration)


def _changed_at(out: Store, outputs: int) -> float:
    """When a video was last written; infinity if there are more or fewer than there should be."""
    latest = 0.0
    for folder in out.walk():
        for name in folder.files:
            if is_video(name) and (
                stat := folder.stats.get(name) or out.stat(folder.prefix + name)
            ):
                latest, outputs = max(latest, stat.mtime), outputs - 1
    return math.inf if outputs else latest


def _exhibits(out: Location, source: Location | None, verified: VerifyResult) -> list[Exhibit]:
    ranked = sorted((check for check in verified.videos if check.psnr is not None), key=worst_first)
    worst = {check.output: check for check in ranked[:_WORST]}
    exhibits = []
    with Corpus(out, source) as corpus, Child() as child:
        inspector = Inspector(corpus, DEFAULT_FRAMES, None, 0, keep_frames=True)
        pairs = [p for p in corpus.pairs() if p.record and p.record.output in worst]
        for group in corpus.with_sources(pairs):
            for check, frames in inspector.inspect(child, group):
                if frames:
                    shown = min(frames, key=lambda frame: frame.psnr)
                    exhibits.append(Exhibit(worst[check.output], shown.output, shown.source))
    return sorted(exhibits, key=lambda exhibit: worst_first(exhibit.check))


def gather(out: Location | None, source: Location | None) -> Findings:
    store, header = open_corpus(out)
    findings = Findings(str(store), header.source, header.recipe, header.versions)
    for record in read_records(store):
        findings.add(record)
    if not findings.tally.ok:
        return findings
    changed_at = _changed_at(store, findings.tally.ok)
    findings.verified = memo.recall(store, "verify", VerifyResult, changed_at)
    findings.benched = memo.recall(store, "bench", BenchResult, changed_at)
    try:
        if findings.verified is None:
            logger.info("verifying a sample")
            findings.verified = verify(store.root, source=source, sample=_SAMPLE)
        findings.exhibits = _exhibits(store.root, source, findings.verified)
        if findings.benched is None:
            logger.info("timing a sample")
            findings.benched = bench(store.root, source=source, seconds=_BENCH_SECONDS)
    except UsageError as error:  # The manifest alone still makes a report.
        logger.warning("not everything could be measured: %s", error)
        findings.remarks.append(f"Not everything could be measured: {error}.")
    return findings
