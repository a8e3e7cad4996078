"""The data for a report on a corpus: totals, and cached or fresh measurements."""

import math
from array import array
from collections import Counter
from dataclasses import dataclass, field

from vidprep.benchmark.bench import BenchResult, bench
from vidprep.corpus.corpus import Corpus
from vidprep.corpus.pairing import PairedCorpus
from vidprep.errors import UsageError, logger
from vidprep.manifest import result_cache
from vidprep.manifest.records import Record
from vidprep.manifest.totals import Totals
from vidprep.recipe import keys_in_effect
from vidprep.sources.file_types import is_video
from vidprep.storage.locations import Location, open_store
from vidprep.storage.store import Store
from vidprep.urls import shown_url
from vidprep.verification.fidelity.metrics import Pixels
from vidprep.verification.inspection import DEFAULT_FRAMES, Inspector, VideoCheck
from vidprep.verification.verify import VerifyResult, verify, worst_first
from vidprep.workers.child import Child

_SAMPLE = 48
_BENCH_SECONDS = 25
_WORST = 6
_MAX_SIZES = 10_000


@dataclass(frozen=True)
class FramePreview:
    check: VideoCheck
    output: Pixels
    source: Pixels


@dataclass
class ReportData:
    out: str
    source: str
    recipe: dict[str, object]
    versions: dict[str, str]
    totals: Totals = field(default_factory=Totals)
    sizes: Counter[str] = field(default_factory=Counter)
    rates: Counter[str] = field(default_factory=Counter)
    lengths: "array[float]" = field(default_factory=lambda: array("f"))
    warned: dict[str, str] = field(default_factory=dict)
    """One source that has each warning, by the warning's name."""
    verified: VerifyResult | None = None
    benched: BenchResult | None = None
    previews: list[FramePreview] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, record: Record) -> None:
        seen = self.totals.videos
        self.totals.add(record)
        for warning in record.warnings:
            self.warned.setdefault(warning, record.source)
        if (before := record.before) and self.totals.videos > seen:
            size = f"{before.width}x{before.height}"
            self.sizes[size if size in self.sizes or len(self.sizes) < _MAX_SIZES else "other"] += 1
            self.rates[f"{before.fps:.0f}" if before.fps >= 1 else "under 1"] += 1
            self.lengths.append(before.duration)


def last_part(location: str) -> str:
    """Return a location's last component, which is all that a page shows of it."""
    return shown_url(location).rpartition("/")[2]


def _changed_at(out: Store, outputs: int) -> float:
    """Return the latest mtime of the videos in `out`, or infinity unless they number `outputs`."""
    latest = 0.0
    for folder in out.walk():
        for name in filter(is_video, folder.files):
            if stat := folder.stats.get(name) or out.stat(folder.prefix + name):
                latest, outputs = max(latest, stat.mtime), outputs - 1
    return math.inf if outputs else latest


def _previews(out: Location, source: Location | None, verified: VerifyResult) -> list[FramePreview]:
    ranked = sorted((check for check in verified.videos if check.psnr is not None), key=worst_first)
    worst = {check.output: check for check in ranked[:_WORST]}
    previews = []
    with PairedCorpus(out, source) as corpus, Child() as child:
        inspector = Inspector(corpus, DEFAULT_FRAMES, None, 0, keep_frames=True)
        pairs = [p for p in corpus.pairs() if p.record and p.record.output in worst]
        for group in corpus.with_sources(pairs):
            for check, frames in inspector.inspect(child, group):
                if frames:
                    shown = min(frames, key=lambda frame: frame.psnr)
                    previews.append(FramePreview(worst[check.output], shown.output, shown.source))
    return sorted(previews, key=lambda preview: worst_first(preview.check))


def collect_report_data(corpus: Corpus, source: Location | None) -> ReportData:
    store, header = corpus.out, corpus.header
    data = ReportData(str(store), header.source, keys_in_effect(header.recipe), header.versions)
    for record in corpus.records():
        data.add(record)
    if not data.totals.ok:
        return data
    changed_at = _changed_at(store, data.totals.ok)
    data.verified = result_cache.load(store, "verify", VerifyResult, changed_at)
    data.benched = result_cache.load(store, "bench", BenchResult, changed_at)
    try:
        if data.verified is None:
            logger.info("verifying a sample")
            data.verified = verify(store.root, source=source, sample=_SAMPLE)
        data.previews = _previews(store.root, source, data.verified)
        if data.benched is None:
            logger.info("timing a sample")
            data.benched = bench(store.root, source=source, seconds=_BENCH_SECONDS)
    except UsageError as error:  # The manifest alone still makes a report.
        logger.warning("not everything could be measured: %s", error)
        why = str(error)
        for place in map(str, (open_store(source or header.source_root), store)):
            why = why.replace(place, last_part(place))
        data.remarks.append(f"Not everything could be measured: {why}.")
    return data
