"""The pairing of a corpus's outputs with their sources, by the manifest or else by file name."""

import os
import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from vidprep.corpus.corpus import Corpus, locate
from vidprep.corpus.naming import candidate_names
from vidprep.errors import UsageError, VideoError
from vidprep.manifest.merge import read_records
from vidprep.manifest.records import Done, only_done, parse_records
from vidprep.settings import option
from vidprep.sources.archives import SourceFinder
from vidprep.sources.discovery import Discovery
from vidprep.sources.file_types import is_video, without_extension
from vidprep.sources.sampling import random_sample
from vidprep.sources.source import Source, SourceRoot, open_source
from vidprep.storage.locations import Location
from vidprep.storage.own_files import HEADER, SNAPSHOT

_SMALL_SNAPSHOT = 32 << 20


@dataclass(frozen=True)
class VideoPair:
    """The names of an output and of its source, with its record unless another tool made it."""

    source: str
    output: str
    record: Done | None = None


def _pair(record: Done) -> VideoPair:
    return VideoPair(record.source_name, record.output_name, record)


Group = tuple[Source | None, list[VideoPair]]
"""A source, or None if it is gone, with the pairs of all its outputs."""


class PairedCorpus:
    """A folder of outputs with its sources, for listing their pairs and fetching their files."""

    def __init__(
        self, out: Location | None, source: Location | None, *, has_sources: bool = True
    ) -> None:
        self.out, self.has_sources = locate(out), has_sources
        corpus = Corpus(self.out.root) if self.out.stat(HEADER) or not has_sources else None
        self.header = corpus.header if corpus else None
        self.layout = corpus.layout if corpus else None
        if not has_sources:
            self.source = SourceRoot(self.out, self.out)
        elif source is not None:
            self.source = corpus.source_root(source) if corpus else open_source(source)
        elif corpus is None:
            advice = f"give {option('source')} to pair files by name"
            raise UsageError(f"{self.out} has no {HEADER}; {advice}")
        else:
            try:
                self.source = corpus.source_root()
            except UsageError as error:  # SourceRootGone becomes a plain usage error.
                advice = f"With {option('outputs_only', True)}, verify needs no source"
                raise UsageError(f"{error}. {advice}") from None
        self.unpaired: list[str] = []
        """Without a manifest, the sources with no output and the outputs with no source."""
        self._sources = SourceFinder(self.source)
        self._outputs = SourceFinder(SourceRoot(self.out, self.out))
        self._reading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sources.close()
        self._outputs.close()

    def output_files(self) -> Iterator[str]:
        for folder in self.out.walk(avoid=self.source.whole if self.has_sources else None):
            names = (folder.prefix + name for name in folder.files if not name.startswith("."))
            yield from (name for name in names if name not in (HEADER, SNAPSHOT))

    def pairs(self) -> Iterator[VideoPair]:
        """Yield each output's name with its source's. The outputs of one source come together."""
        if self.header:
            return map(_pair, only_done(read_records(self.out)))
        return self._by_name()

    def _by_name(self) -> Iterator[VideoPair]:
        outputs = set(filter(is_video, self.output_files()))
        found = Discovery(self._sources, self.out)
        sources = {item.name: candidate_names(item) for item in found if isinstance(item, Source)}
        paired: dict[str, str] = {}
        for name, candidates in sources.items():
            if output := next((each for each in (name, *candidates) if each in outputs), None):
                paired[name] = output
                outputs.remove(output)
        # Then without extensions, and then without folders, which some tools flatten.
        for key in (without_extension, lambda name: without_extension(os.path.basename(name))):
            rivals: dict[str, tuple[list[str], list[str]]] = {}
            for side, names in enumerate((sources.keys() - paired.keys(), outputs)):
                for name in names:
                    rivals.setdefault(key(name), ([], []))[side].append(name)
            paired |= {a[0]: b[0] for a, b in rivals.values() if len(a) == len(b) == 1}
            outputs -= set(paired.values())
        self.unpaired = sorted((sources.keys() - paired.keys()) | outputs)
        return (VideoPair(*names) for names in sorted(paired.items()))

    def sample(self, count: int, seed: int) -> list[VideoPair]:
        """Return a seeded sample of the pairs. A large manifest is sampled by seeking in it."""
        stat = self.out.stat(SNAPSHOT) if self.header else None
        if stat is None or stat.size < _SMALL_SNAPSHOT:
            return random_sample(self.pairs(), count, seed)
        chance, found = random.Random(seed), {}
        with self.out.open(SNAPSHOT) as file:
            for _ in range(count * 20):
                file.seek(chance.randrange(stat.size))
                file.readline()
                for record in only_done(parse_records([file.readline()], SNAPSHOT)):
                    found[record.output] = _pair(record)
                if len(found) == count:
                    break
        return list(found.values())

    def find_source(self, name: str) -> Source | None:
        with self._reading:
            return self._sources.find(name) if self.has_sources else None

    def find_output(self, name: str) -> Source | None:
        """Return the file of an output, which with `--keep-archives` is a member of a tar."""
        with self._reading:
            return self._outputs.find(name)

    def with_sources(self, pairs: Iterable[VideoPair]) -> Iterator[Group]:
        """Yield each Source (None if gone) with its pairs, an archive's members in stored order."""
        groups = (list(group) for _, group in groupby(pairs, lambda pair: pair.source))
        found = ((self.find_source(group[0].source), group) for group in groups)
        for archive, run in groupby(found, lambda item: item[0] and item[0].archive):
            if archive:
                run = iter(sorted(run, key=lambda group: group[0].position if group[0] else 0))
            yield from run

    @contextmanager
    def local_source(self, source: Source) -> Iterator[str]:
        with ExitStack() as stack:
            with self._reading:
                path = stack.enter_context(self._sources.local(source))
            yield path

    @contextmanager
    def local_output(self, output: Source) -> Iterator[str]:
        with ExitStack() as stack:
            with self._reading if output.archive else nullcontext():
                path = stack.enter_context(self._outputs.local(output))
            yield path

    def fetch_output(self, name: str) -> AbstractContextManager[str]:
        if (file := self.find_output(name)) is None:
            raise VideoError("missing", "the output is missing")
        return self.local_output(file)
