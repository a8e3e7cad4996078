"""The items that a model is asked about: outputs or listed segments, with captions and labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import Layout, Stretch
from vidprep.corpus.pairing import PairedCorpus, VideoPair
from vidprep.errors import UsageError, VideoError, logger
from vidprep.lists.listing import Listing
from vidprep.lists.paths import parsed_cell
from vidprep.loading.class_folders import ClassFolders
from vidprep.loading.field_types import as_text
from vidprep.loading.items import ListedItems
from vidprep.loading.outputs import Outputs
from vidprep.manifest.header import Header
from vidprep.manifest.records import OK, Done, Record, failed_record, new_record
from vidprep.media.decode import true_timeline
from vidprep.media.probe import probe
from vidprep.media.transcode import describe_source
from vidprep.recipe import Recipe
from vidprep.settings import option, unknown_name_error
from vidprep.sources.sampling import random_sample
from vidprep.text import counted
from vidprep.verification.inspection import STALL_SECONDS
from vidprep.workers.child import Child

FOLDER = "folder"
_MAX_COMPARISONS = 30_000_000


@dataclass
class Item:
    """One source's frames from `start` to `end` seconds, in these consecutive outputs."""

    pairs: list[VideoPair]
    start: float = -math.inf
    end: float = math.inf
    captions: list[str] = field(default_factory=list)
    label: str | None = None

    @property
    def source(self) -> str:
        return self.pairs[0].source

    @property
    def is_segment(self) -> bool:
        return math.isfinite(self.start)

    @property
    def key(self) -> tuple[str, float, float]:
        return self.pairs[0].output, self.start, self.end


def _stand_in_record(pair: VideoPair, source_path: str) -> Done:
    timeline = true_timeline(source := probe(source_path))
    facts = describe_source(source, timeline, 0)
    fields = {"output": pair.output, "status": OK, "before": facts, "after": facts}
    warnings = [] if timeline.constant_rate else ["variable-rate"]
    return new_record(Done, pair.source, **fields, warnings=warnings, source_mtime=0)


class _OtherToolsCorpus(Corpus):
    """Another tool's outputs with records of their sources, so that a list can be read on them."""

    def __init__(self, corpus: PairedCorpus) -> None:
        self.out, self.header = corpus.out, Header(source=corpus.source.whole.root, recipe={})
        self.recipe = Recipe()
        self.layout, self._records = Layout(self.recipe), list[Record]()
        with Child() as child:
            for source, (pair,) in corpus.with_sources(corpus.pairs()):
                try:
                    if source is None:
                        raise VideoError("missing", "the source is gone")
                    with corpus.local_source(source) as path:
                        record = child.call(_stand_in_record, pair, path, timeout=STALL_SECONDS)
                    self._records.append(record)
                except VideoError as error:
                    self._records.append(failed_record(pair.source, None, error, 0, source_mtime=0))

    def records(self) -> Iterator[Record]:
        return iter(self._records)


def _captions_in(cell: Any) -> list[str]:
    parsed = parsed_cell(cell)
    texts = parsed if isinstance(parsed, list) else [cell]
    if isinstance(parsed, dict) or any(isinstance(each, list | dict) for each in texts):
        raise UsageError(f"a caption must be a text or a list of texts, not {cell!r:.60}")
    return [text for text in (as_text(each).strip() for each in texts) if text]


def _listed_items(
    corpus: PairedCorpus,
    recorded: Corpus,
    listing: Listing,
    captions: str | None,
    label: str | None,
) -> list[Item]:
    """Return the items that `Clips` has for a list. Rows with the same frames give one item."""
    if len(listing.lists) > 1 or len(listing.columns.column) > 1:
        raise UsageError(f"verify takes one {option('list')} and one {option('column')}")
    outputs = Outputs(recorded, None, for_list=True)
    listed, items = ListedItems(recorded, outputs, listing), dict[Stretch, Item]()
    for name in (name for name in (captions, label) if name and name not in listed.keys):
        raise unknown_name_error("field", name, listed.keys or ["none in this list"])
    names = {outputs.names(n)[1] for at in range(len(listed)) for n in range(*listed[at][:2])}
    pairs = {pair.output: pair for pair in corpus.pairs() if pair.output in names}
    for at in range(len(listed)):
        stretch, fields = listed[at], listed.fields(at)
        used = [pairs[outputs.names(number)[1]] for number in range(stretch.first, stretch.stop)]
        item = items.setdefault(stretch, Item(used, stretch.start, stretch.end))
        item.captions += _captions_in(fields[captions]) if captions else []
        if label and (value := as_text(fields[label]).strip()):
            if item.label not in (None, value) or isinstance(parsed_cell(value), list):
                raise UsageError(f"{item.source} has several labels, and a probe learns only one")
            item.label = value
    for key, has in ((captions, attrgetter("captions")), (label, attrgetter("label"))):
        if key and (empty := sum(not has(item) for item in items.values())):
            logger.warning("the metric leaves out %s with no %s", counted(empty, "item"), key)
    return [*items.values()]


class Items:
    """The items of a list or of class folders. With neither, each output is an item."""

    def __init__(
        self,
        corpus: PairedCorpus,
        listing: Listing | None,
        captions: str | None,
        probe: str | None,
        sample: int | None,
        seed: int,
    ) -> None:
        self.has_task = bool(captions or probe)
        self.captions: tuple[str, ...] = ()
        """Every distinct caption."""
        self.chosen: list[Item] = []
        self._by_source: dict[str, list[Item]] = {}
        if not (listing or probe):
            return
        recorded = Corpus(corpus.out.root) if corpus.header else _OtherToolsCorpus(corpus)
        if listing:
            label = None if probe == FOLDER else probe
            items = _listed_items(corpus, recorded, listing, captions, label)
        else:
            items = [Item([pair]) for pair in corpus.pairs()]
        if probe == FOLDER:
            folders = ClassFolders(recorded.records())
            for item, at in zip(items, folders.labels(each.source for each in items), strict=True):
                item.label = folders.classes[at]
        sources = sorted({item.source for item in items})
        chosen = set(random_sample(sources, sample, seed) if sample else sources)
        self.chosen = items = [item for item in items if item.source in chosen]
        for item in items:
            self._by_source.setdefault(item.source, []).append(item)
        self.captions = tuple(dict.fromkeys(text for item in items for text in item.captions))
        if len(self.captions) * len(items) > _MAX_COMPARISONS:
            raise UsageError(
                f"{len(self.captions):,} captions times {len(items):,} items is over "
                f"{_MAX_COMPARISONS:,} comparisons; give {option('sample', 1000)}"
            )

    def pairs(self) -> list[VideoPair]:
        """Return the distinct outputs that the listed or labelled items use."""
        return [*{pair.output: pair for item in self.chosen for pair in item.pairs}.values()]

    def of(self, pairs: list[VideoPair]) -> list[Item]:
        """Return the items among one source's outputs."""
        return self._by_source.get(pairs[0].source) or [Item([pair]) for pair in pairs]
