"""The side files of a dataset's items, such as captions, in folders or in kept tars."""

import posixpath
import tarfile
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.naming import base_name
from vidprep.corpus.side_files import stem_in_out
from vidprep.errors import UsageError, VideoError, cause, logger
from vidprep.lists.formats import decode_text
from vidprep.loading.flat_lists import Texts
from vidprep.manifest.records import Done
from vidprep.settings import checked
from vidprep.sources.file_types import archive_kind, is_video, member_name, sample_key
from vidprep.storage.store import REQUESTS_AT_ONCE
from vidprep.text import counted

Place = tuple[str, int, int]
"""A file in OUT, and for a tar's member its offset and size in the tar."""


class SideFileTexts:
    """Finds and reads each output's side files, one for each of the given endings."""

    def __init__(self, corpus: Corpus, endings: str | Sequence[str]) -> None:
        given = [endings] if isinstance(endings, str) else endings
        given = checked("side_files", given, list[str], "endings")
        self.keys = [*dict.fromkeys(ending.lstrip(".") for ending in given)]
        self._out, self._files, self._bounds = corpus.out, Texts(), array("q")
        suffixes = tuple(f".{key}" for key in self.keys)
        names = [folder.prefix + name for folder in self._out.walk() for name in folder.files]
        self._found: dict[str, Place] = {n: (n, 0, 0) for n in names if n.endswith(suffixes)}
        tars = [name for name in names if corpus.layout.keeps_tars and archive_kind(name) == "tar"]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            for members in (map if self._out.is_local else threads.map)(self._members, tars):
                self._found |= {name: at for name, at in members if name.endswith(suffixes)}

    def _members(self, name: str) -> list[tuple[str, Place]]:
        with self._out.storage_errors("read"), self._out.open(name) as file:
            try:
                files = [m for m in tarfile.TarFile(fileobj=file, encoding="utf-8") if m.isreg()]
            except tarfile.TarError as error:
                raise UsageError(f"{self._out}/{name} cannot be read: {cause(error)}") from None
        return [(f"{name}/{member_name(m.name)}", (name, m.offset_data, m.size)) for m in files]

    def add(self, record: Done) -> None:
        """Find the next output's side files: a clip's own, or its video's, or its sample's."""
        base, source = base_name(record) or "", posixpath.basename(record.source_name)
        stem = source.rpartition(".")[0] if is_video(source) else source
        stems = [posixpath.join(posixpath.dirname(base), stem)]
        stems = [stem_in_out(record), *stems] if record.span else stems
        stems += [sample_key(base)] if record.archive_name else []
        for key in self.keys:
            place = next(filter(None, (self._found.get(f"{each}.{key}") for each in stems)), None)
            self._files.append(place[0] if place else "")
            self._bounds.extend(place[1:] if place else (0, 0))

    def check(self, outputs: Sequence[int]) -> None:
        """End the search, and warn of the side files that these outputs lack."""
        self._found = {}
        counts = {
            key: sum(not self._files[at * len(self.keys) + place] for at in outputs)
            for place, key in enumerate(self.keys)
        }
        if missing := [f"{counted(n, 'item')} with no .{key}" for key, n in counts.items() if n]:
            message = "%s has %s, which read as empty. Check their stems, and compress --copy-other"
            logger.warning(message, self._out, ", and ".join(missing))

    def read(self, at: int) -> dict[str, str]:
        texts = {}
        for place, key in enumerate(self.keys, at * len(self.keys)):
            file, (start, size) = self._files[place], self._bounds[2 * place : 2 * place + 2]
            data = self._out.read(file) if file and not start else b""
            if size:
                data = self._out.read_range(file, start, start + size)
            if data is None:
                raise VideoError("bad-output", f"its side file {file} has gone")
            try:
                texts[key] = decode_text(data)[0]
            except UsageError:
                raise VideoError("bad-output", f"its .{key} file is not text in UTF-8") from None
        return texts
