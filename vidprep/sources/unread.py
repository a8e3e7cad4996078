"""The files under SRC that seem to hold video and are not read, so that a run can say so."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from vidprep.settings import option
from vidprep.sources.file_types import (
    FRAME_EXTENSIONS,
    archive_kind,
    is_unsupported_archive,
    is_video,
)
from vidprep.sources.frame_folders import pattern_of
from vidprep.sources.source import DOWNLOAD_FIRST
from vidprep.sources.split_archives import part_name
from vidprep.storage.store import Store
from vidprep.text import counted

_LIST_ENDINGS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet")
_LISTS_TO_OPEN, _BYTES_TO_READ = 20, 1 << 14
_PACKED = re.compile(
    r"\.(tar|tar\.gz|zip|mp4|mkv|webm|avi|mov)\W?(part\W?)?(\d+|a[a-z]|gz|xz|zst)\Z", re.I
)
_VIDEO_URL = re.compile(
    rb"https?:\\?/\\?/(?:[^\s\"',]{1,500}?\.(?:mp4|webm|mkv|mov|avi|m3u8)\b"
    rb"|(?:\w+\.)?(?:youtube\.com|youtu\.be|vimeo\.com)[\\/])"
)


class Unread:
    """A count of what is passed over though it may hold video, with one example of each kind."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], list[str]] = {}
        self._last_image: tuple[str, str | None] | None = None
        self._lists_opened = 0

    def add(self, name: str, what: str, advice: str) -> None:
        """Count a file or folder, unless it was just counted. `what` starts with a noun."""
        first, last = self._examples.get((what, advice), [name, ""])
        self._counts[what, advice] += name != last
        self._examples[what, advice] = [first, name]

    def offer_video(self) -> None:
        self._last_image = None  # Images that alternate with videos are their thumbnails.

    def offer_file(self, name: str, *, is_member: bool) -> None:
        """Take note of a file that is not a video, in the order of the listing."""
        folder, _, base = name.rpartition("/")
        if pattern := pattern_of(base):
            advice = f"to take each as a video, give its rate, as in {option('frame_folders', 30)}"
            if not base.lower().endswith(FRAME_EXTENSIONS):
                advice = f"{option('frame_folders')} takes only JPEG, PNG and WebP"
            if (folder, pattern) == self._last_image:
                self.add(f"{folder or '.'}/", "folder of numbered images", advice)
            self._last_image = folder, pattern
        elif is_member and (archive_kind(base) or is_unsupported_archive(base) or part_name(base)):
            self.add(name, "archive within an archive", "unpack the outer one")
        elif _PACKED.search(base):
            self.add(name, "file in parts or packed", "join or unpack it first")

    def offer_list(self, store: Store, name: str, namesakes: Callable[[], Iterable[str]]) -> None:
        """Look for videos' URLs in the first few files that may be lists, skipping captions."""
        if self._lists_opened == _LISTS_TO_OPEN or not name.lower().endswith(_LIST_ENDINGS):
            return
        if any(map(is_video, namesakes())):
            return
        self._lists_opened += 1
        with suppress(OSError), store.open(name, _BYTES_TO_READ) as file:
            if name.endswith(".parquet"):  # Its footer has each column's minimum and maximum.
                file.seek(max(0, file.seek(0, 2) - _BYTES_TO_READ))
            if len(_VIDEO_URL.findall(file.read(_BYTES_TO_READ))) > 1:
                self.add(name, "list of URLs", f"unless their videos are here, {DOWNLOAD_FIRST}")

    def messages(self) -> Iterator[str]:
        for (what, advice), count in self._counts.items():
            noun, _, rest = what.partition(" ")
            example = self._examples[what, advice][0]
            yield f"not read: {counted(count, noun)} {rest}, such as {example}; {advice}"
