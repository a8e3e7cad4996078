"""This module collects the outputs that go into a pack, each with its side files."""

import hashlib
import os
from dataclasses import dataclass, field

from vidprep.compression.naming import base_name
from vidprep.errors import VidprepError
from vidprep.manifest.merge import read_records
from vidprep.manifest.records import Record, clip_step
from vidprep.sources.file_types import (
    archive_kind,
    enclosing_archives,
    is_video,
    sample_key,
    without_extension,
)
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.storage.store import Store


@dataclass(slots=True)
class Sample:
    output: str
    size: int
    sha256: str | None
    stem: str
    """The names of its side files begin with this. The chunks of a video share one stem."""
    key: str | None = None
    """A video from a tar keeps its WebDataset key, which the other views of its sample share."""
    side_files: dict[str, str] = field(default_factory=dict)
    """This maps each extension to the side file that has it."""

    def read(self, out: Store) -> bytes:
        data = out.read(self.output)
        if data is None or hashlib.sha256(data).hexdigest() != self.sha256:
            fate = "is missing;" if data is None else "has changed; delete it and"
            advice = "run compress again, or vidprep prune if its source is gone"
            raise VidprepError(f"{self.output} {fate} {advice}")
        return data


def _is_from_tar(record: Record) -> bool:
    archives = enclosing_archives(record.source_name)
    return not record.span and any(archive_kind(name) != "zip" for name in archives)


def read_samples(
    out: Store, *, shuffle: bool, keeps_views: bool = False
) -> tuple[list[Sample], int]:
    """Return a sample for each output, and the number of failed records."""
    samples, failed = [], 0
    incomplete = (
        {sample_key(r.source_name) for r in read_records(out) if r.error} if keeps_views else set()
    )
    for record in read_records(out):
        is_view = keeps_views and _is_from_tar(record)
        if is_view and sample_key(record.source_name) in incomplete:
            failed += 1
        elif (name := record.output_name) and record.after:
            stem = without_extension(name if clip_step(record) else base_name(record) or name)
            key = sample_key(name) if is_view else None
            samples.append(Sample(name, record.after.bytes, record.after.sha256, stem, key))
        else:
            failed += 1
    if shuffle:
        samples.sort(
            key=lambda sample: hashlib.sha256(os.fsencode(sample.key or sample.output)).digest()
        )
    return samples, failed


def attach_side_files(out: Store, samples: list[Sample]) -> None:
    """Give each sample the files in OUT that share its stem.

    `a.b.txt` belongs to `a.b.mp4` if there is one, and else to `a.mp4`. `a.txt` with no `a.mp4`
    belongs to each of `a.left.mp4` and `a.right.mp4`.
    """
    by_stem: dict[str, list[Sample]] = {}
    for sample in samples:
        by_stem.setdefault(sample.stem, []).append(sample)
    views: dict[str, list[Sample]] = {}
    for sample in samples:
        views.setdefault(sample_key(sample.stem), []).append(sample)
    by_stem = views | by_stem
    outputs = {sample.output for sample in samples}
    for folder in out.walk():
        for base in folder.files:
            name = folder.prefix + base
            if base[0] == "." or is_video(base) or name in outputs or name in (HEADER, SNAPSHOT):
                continue
            stem = base
            while "." in stem:
                stem = stem.rpartition(".")[0]
                if owners := by_stem.get(folder.prefix + stem):
                    for sample in owners:
                        ending = base[len(stem) + 1 :]
                        if sample.stem == folder.prefix + stem or ending not in sample.side_files:
                            sample.side_files[ending] = name
                    break
