"""The samples of a pack: each output with its key, its side files and its shard."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from vidprep.corpus.side_files import owning_stem, stem_in_out
from vidprep.errors import UsageError, VidprepError, logger
from vidprep.manifest.index import read_failed_redos
from vidprep.manifest.merge import read_records
from vidprep.settings import at_least
from vidprep.sources.file_types import TARS, archive_kind, is_video, sample_key, without_extension
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.storage.store import Store
from vidprep.text import name_bytes, parse_bytes, unescape

_FIRST_SAMPLES = 5
"""Hugging Face's loader takes its columns from this many samples, whose fields must agree."""
_MAY_BE_EMPTY = (".txt", ".text", ".transcript", ".caption", ".vtt", ".srt")


@dataclass(slots=True)
class Sample:
    """One output. In WebDataset, the views of one key are together one sample."""

    output: str
    size: int
    sha256: str | None
    stem: str
    """The stem that its side files' names begin with. The chunks of a video share one."""
    key: str
    """Its key in WebDataset, which ends at a name's first dot."""
    member: str | None = None
    """For a video from a tar, its name in the tar."""
    video_field: str = "mp4"
    side_files: dict[str, str] = field(default_factory=dict)
    """The name in OUT of each side file, by its ending, such as `en.vtt`; "" for an empty one."""

    def lmdb_key(self) -> str:
        return without_extension(os.path.basename(self.output))

    def shuffle_key(self) -> bytes:
        return hashlib.sha256(name_bytes(self.key if self.member else self.output)).digest()

    def fields(self) -> Iterator[tuple[str, str]]:
        """Yield the WebDataset field, and the name in OUT, of the video and of each side file."""
        yield self.video_field, self.output
        for ending, file in sorted(self.side_files.items()):
            yield _field_of(file) if self.member and file else ending, file

    def read(self, out: Store) -> bytes:
        data = out.read(self.output)
        if data is None or hashlib.sha256(data).hexdigest() != self.sha256:
            fate = "is missing;" if data is None else "has changed; delete it and"
            advice = "run compress again, or vidprep prune if its source is gone"
            raise VidprepError(f"{self.output} {fate} {advice}")
        return data


def _field_of(name: str) -> str:
    return os.path.basename(name).partition(".")[2]


def _escaped_stem(output: str) -> str:
    folder, slash, base = without_extension(output).rpartition("/")
    return folder + slash + base.replace(".", "%2E")


def read_samples(out: Store, *, shuffle: bool, keeps_views: bool) -> tuple[list[Sample], int]:
    """Return a sample for each output, and the number of failed records."""
    samples, failed = [], 0
    incomplete = {sample_key(r.source_name) for r in read_records(out) if r.error and keeps_views}
    # A view that keeps its earlier output no longer matches the views that were renewed.
    stale = {
        unescape(each.failed_redo)
        for each in read_failed_redos(out)
        if keeps_views and is_video(each.failed_redo)
    }
    if stale_keys := set(map(sample_key, stale)):
        renewed = (r.source_name for r in read_records(out) if r.source_name not in stale)
        incomplete |= stale_keys.intersection(map(sample_key, renewed))
    for record in read_records(out):
        source, name = record.source_name, record.output_name
        is_in_tar = archive_kind(record.archive_name) in TARS and record.archive_name != source
        tar = record.archive_name if is_in_tar and keeps_views and not record.span else None
        if (tar and sample_key(source) in incomplete) or not (name and record.after):
            failed += 1
            continue
        member = source.removeprefix(f"{tar}/") if tar and is_video(source) else None
        key = sample_key(name) if member else _escaped_stem(name)
        facts = record.after.bytes, record.after.sha256, stem_in_out(record)
        samples.append(Sample(name, *facts, key, member))
    if shuffle:
        samples.sort(key=Sample.shuffle_key)
    _name_as_in_their_tars(samples)
    return samples, failed


def _name_as_in_their_tars(samples: list[Sample]) -> None:
    """Give each video from a tar the field and, if that is free, the key that it had there."""
    views = [(sample, sample.member) for sample in samples if sample.member]
    stems = Counter((sample.key, without_extension(member)) for sample, member in views)
    # With `K.gif` beside `K.mp4`, only its own extension tells which field a video is.
    keeps_extensions = max(stems.values(), default=0) > 1
    claims = {(sample_key(member), sample.key) for sample, member in views}
    claims |= {(sample.key, sample.key) for sample in samples}
    rivals = Counter(key for key, _ in claims)
    for sample, member in views:
        name = member if keeps_extensions else f"{without_extension(member)}.mp4"
        sample.video_field = _field_of(name)
        if rivals[sample_key(member)] == 1:
            sample.key = sample_key(member)


def attach_side_files(out: Store, samples: list[Sample]) -> None:
    """Give each sample the files in OUT that belong to its video.

    In WebDataset, `a.txt` with no `a.mp4` also belongs to each of `a.left.mp4` and `a.right.mp4`.
    """
    by_stem: dict[str, list[Sample]] = {}
    views: dict[str, list[Sample]] = {}
    for sample in samples:
        by_stem.setdefault(sample.stem, []).append(sample)
        views.setdefault(sample_key(sample.stem), []).append(sample)
    by_stem = views | by_stem
    outputs = {sample.output for sample in samples}
    for folder in out.walk():
        for base in folder.files:
            name = folder.prefix + base
            if base[0] == "." or is_video(base) or name in outputs or name in (HEADER, SNAPSHOT):
                continue
            if stem := owning_stem(name, by_stem):
                ending = name[len(stem) + 1 :]
                for sample in by_stem[stem]:
                    if sample.stem == stem or ending not in sample.side_files:
                        sample.side_files[ending] = name


def refuse_duplicates(samples: list[Sample], key: Callable[[Sample], str]) -> None:
    holders: dict[str, str] = {}
    for sample in samples:
        if (holder := holders.setdefault(key(sample), sample.output)) != sample.output:
            raise UsageError(
                f"{holder} and {sample.output} share the stem {key(sample)!r}, a duplicate key"
            )


def _leaders(groups: list[list[Sample]]) -> list[list[Sample]]:
    """Return up to five of the samples that have every field, which must come first.

    If none has them all, the fullest gets an empty file for each text field that it lacks.
    """
    fields = [{name for view in views for name, _ in view.fields()} for views in groups]
    every = set[str]().union(*fields)
    if whole := [views for views, names in zip(groups, fields, strict=True) if names == every]:
        return whole[:_FIRST_SAMPLES]
    text = {name for name in every if f".{name}".lower().endswith(_MAY_BE_EMPTY)}
    at = max(range(len(groups)), key=lambda at: (len(fields[at] - text), len(fields[at])))
    groups[at][0].side_files |= dict.fromkeys(text - fields[at], "")
    if lost := every - text - fields[at]:
        logger.warning(
            "no sample has every field, so Hugging Face's loader needs `features` to find %s",
            ", ".join(sorted(lost)[:5]),
        )
    return [groups[at]]


def into_shards(samples: list[Sample], shard_size: str) -> list[list[Sample]]:
    """Split the samples by their count or their bytes. The views of one key stay together."""
    by_count = shard_size.isdecimal()
    limit = int(shard_size) if by_count else parse_bytes(shard_size, "shard_size")
    at_least(1, shard_size=limit)
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.key, []).append(sample)
    leaders = {views[0].key: views for views in _leaders([*groups.values()])}
    shards: list[list[Sample]] = []
    filled = limit
    for at, views in enumerate((leaders | groups).values()):
        size = 1 if by_count else sum(view.size for view in views)
        # With too few leaders, they are the first shard, as the loader looks no further.
        if filled + size > limit or (at == len(leaders) < _FIRST_SAMPLES and len(shards) == 1):
            shards.append([])
            filled = 0
        shards[-1] += views
        filled += size
    return shards
