"""The copied lists that name videos which OUT has under other names, and so need `remap`."""

import posixpath
from contextlib import suppress
from itertools import islice

from vidprep.compression.job import Run
from vidprep.errors import UsageError
from vidprep.lists.formats import errors_prefixed, read_table
from vidprep.lists.matching import normalise_path
from vidprep.lists.names import VideoField, video_columns
from vidprep.sources.file_types import is_video
from vidprep.sources.source import Source

_LEROBOT_INFO = "meta/info.json"
_LIST_EXTENSIONS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet")
_LISTS_TO_CHECK, _NAMES_TO_CHECK, _LARGEST_BYTES = 30, 50, 200 << 20


class CopiedLists:
    """The first few copied side files that may be lists, to be checked for outdated names."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._names: list[str] = []

    def offer(self, item: Source) -> None:
        if item.archive or len(self._names) == _LISTS_TO_CHECK or item.name in self._names:
            return
        is_caption = any(map(is_video, item.namesakes))
        is_list = item.name.lower().endswith(_LIST_EXTENSIONS) and item.size < _LARGEST_BYTES
        if is_list and not is_caption and not self._run.options.dry_run:
            self._names.append(item.name)

    def stale(self) -> list[tuple[str, str]]:
        """Return the place in SRC, and in OUT, of each list that needs `remap`."""
        source, out = self._run.source.store, self._run.out
        return [(str(source.child(n)), str(out.child(n))) for n in self._names if self._is_stale(n)]

    def _is_stale(self, name: str) -> bool:
        source, out = self._run.source.store, self._run.out
        if f"/{name}".endswith(f"/{_LEROBOT_INFO}"):
            return b'"video_path"' in (data := out.read(name) or b"") and data == source.read(name)
        with suppress(UsageError), errors_prefixed(name):
            table = read_table(out.child(name).root)
            column = video_columns(table, ())[0]
            video = VideoField(table, column, is_segmented=False)
            names = (each.name for row in table.rows for each in video.mentions(row))
            # An MP4 keeps its name, so the others are tried first.
            listed = sorted(filter(is_video, names), key=lambda path: path.endswith(".mp4"))
            for path in islice(listed, _NAMES_TO_CHECK):
                for folder in (posixpath.dirname(name), ""):
                    place = normalise_path(posixpath.join(folder, path))
                    is_inside = not place.startswith(("/", "../"))
                    if is_inside and source.stat(place) and not out.stat(place):
                        return True
        return False
