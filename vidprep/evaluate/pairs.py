"""A compressed corpus beside its source: by the manifest, or else by name."""

import os
import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Self, TypeVar

from vidprep.corpus.archives import archive_members
from vidprep.corpus.discovery import Discovery
from vidprep.corpus.header import HEADER, SNAPSHOT, locate, read_header
from vidprep.corpus.ledger import parse_lines
from vidprep.corpus.locations import Location, SourceRoot, open_source
from vidprep.corpus.naming import archive_kind, is_video, without_extension
from vidprep.corpus.owner import new_owner
from vidprep.corpus.snapshot import read_records
from vidprep.corpus.source import Fetcher, Source
from vidprep.errors import UsageError
from vidprep.records import OK, Record

T = TypeVar("T")
_SMALL_SNAPSHOT = 32 << 20


@dataclass(frozen=True)
class Pair:
    source: str
    output: str
    record: Record | None = None


def reservoir(items: Iterable[T], count: int, seed: int) -> list[T]:
    """A seeded sample of a stream, in random order."""
    chance = random.Random(seed)
    kept: list[T] = []
    for seen, item in enumerate(items):
        if seen < count:
            kept.append(item)
        elif (place := chance.randrange(seen + 1)) < count:
            kept[place] = item
    chance.shuffle(kept)
    return kept


def _pair(record: Record) -> Pair:
    return Pair(record.source_name, record.output_name or "", record)


Group = tuple[Source | None, list[Pair]]
"""A source, unless it is gone, with its outputs."""


def _in_archive_order(groups: Iterable[Group]) -> Iterator[Group]:
    return iter(sorted(groups, key=lambda group: group[0].position if group[0] else 0))


class Corpus:
    def __init__(self, out: Location | None, source: Location | None) -> None:
        self.out = locate(out)
        self.header = read_header(self.out)
        if source is not None:
            self.source = open_source(source)
        elif self.header is None:
            raise UsageError(f"{self.out} has no {HEADER}; give --source SRC to pair files by name")
        else:
            try:
                self.source = open_source(self.header.source_root)
            except UsageError as error:
                raise UsageError(f"the source {error}; if it has moved, give --source") from None
        self.unpaired: list[str] = []
        """Without a manifest: the videos of either side that have no partner."""
        self._sources = Fetcher(self.source, new_owner())
        self._outputs = Fetcher(SourceRoot(self.out, self.out), new_owner())
        self._members: tuple[str, dict[str, Source]] = ("", {})
        self._reading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sources.close()

    def output_files(self) -> Iterator[str]:
        for folder in self.out.walk(avoid=self.source.whole):
            names = (folder.prefix + name for name in folder.files if not name.startswith("."))
            yield from (name for name in names if name not in (HEADER, SNAPSHOT))

    def pairs(self) -> Iterator[Pair]:
        """Those of one source come together."""
        if self.header:
            return (_pair(record) for record in read_records(self.out) if record.status == OK)
        return self._by_name()

    def _by_name(self) -> Iterator[Pair]:
        outputs = set(filter(is_video, self.output_files()))
        found = Discovery(self._sources, self.out)
        sources = {item.name: item.outputs for item in found if isinstance(item, Source)}
        paired: dict[str, str] = {}
        for name, ours in sources.items():
            if output := next((output for output in (name, *ours) if output in outputs), None):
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
        return (Pair(*names) for names in sorted(paired.items()))

    def sample(self, count: int, seed: int) -> list[Pair]:
        """A seeded sample. From a large manifest it is read by seeking, so size costs no time."""
        stat = self.out.stat(SNAPSHOT) if self.header else None
        if stat is None or stat.size < _SMALL_SNAPSHOT:
            return reservoir(self.pairs(), count, seed)
        chance, found = random.Random(seed), {}
        with self.out.open(SNAPSHOT) as file:
            for _ in range(count * 20):
                file.seek(chance.randrange(stat.size))
                file.readline()
                for record, _ in parse_lines([file.readline()], SNAPSHOT):
                    if record.status == OK:
                        found[record.output] = _pair(record)
                if len(found) == count:
                    break
        return list(found.values())

    def _archive_of(self, name: str) -> str:
        parts = name.split("/")
        for depth in range(1, len(parts)):
            if archive_kind(archive := "/".join(parts[:depth])) and (
                archive == self._members[0] or self.source.store.stat(archive)
            ):
                return archive
        return ""

    def find_source(self, name: str) -> Source | None:
        with self._reading:
            if self.source.is_lmdb:
                value = self._sources.archive("", "lmdb").get(os.fsencode(name))
                return None if value is None else Source(name, len(value), None, (), kind="lmdb")
            if not (archive := self._archive_of(name)):
                stat = self.source.store.stat(name)
                return stat and Source(name, *stat, ())
            if archive != self._members[0]:
                members = archive_members(self._sources, archive, archive_kind(archive) or "")
                self._members = archive, {m.name: m for m in members if isinstance(m, Source)}
            return self._members[1].get(name)

    def with_sources(self, pairs: Iterable[Pair]) -> Iterator[Group]:
        """Each source with its outputs; an archive's in their order there, as gzip needs."""
        groups = (list(group) for _, group in groupby(pairs, lambda pair: pair.source))
        found = ((self.find_source(group[0].source), group) for group in groups)
        for archive, run in groupby(found, lambda item: item[0] and item[0].archive):
            yield from (_in_archive_order if archive else iter)(run)

    @contextmanager
    def local_source(self, source: Source) -> Iterator[str]:
        with ExitStack() as stack:
            with self._reading:
                path = stack.enter_context(self._sources.local(source))
            yield path

    @contextmanager
    def local_output(self, name: str, size: int) -> Iterator[str]:
        with self._outputs.local(Source(name, size, None, ())) as path:
            yield path
