"""The filter with which a shard indexes only its own records, so that it starts quickly."""

import re
from array import array
from bisect import bisect_left

import msgspec

from vidprep.corpus.naming import base_of_output
from vidprep.manifest.index import LineFilter
from vidprep.media.description import Span
from vidprep.sources.file_types import ARCHIVE_ENDING, enclosing_archives
from vidprep.sources.shard import Shard

_MAY_BE_MEMBER = re.compile(f"{ARCHIVE_ENDING}/", re.IGNORECASE)
_BUCKETS = 1024


class _Names(msgspec.Struct):
    """The fields of a journal line that tell its shard and its output's name."""

    source: str
    output: str | None = None
    span: Span | None = None
    escaped: bool = False


_decode_names = msgspec.json.Decoder(_Names).decode


class ShardFilter(LineFilter):
    """A filter of journal lines that drops other shards' successful records.

    It keeps an 8-byte hash of each dropped output name, so that no name is given out twice.
    """

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._hashes = [array("q") for _ in range(_BUCKETS)]
        self._is_sorted = True

    def _is_in_shard(self, source: str) -> bool:
        if self._shard.holds(source):
            return True
        archives = enclosing_archives(source) if _MAY_BE_MEMBER.search(source) else ()
        return any(map(self._shard.holds, archives))

    def keeps(self, line: bytes) -> bool:
        try:
            names = _decode_names(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return True  # It is a failed redo, or damaged, which the index reports.
        if not names.output or names.escaped or self._is_in_shard(names.source):
            return True
        name = base_of_output(names.output, names.span)
        self._hashes[(code := hash(name)) % _BUCKETS].append(code)
        self._is_sorted = False
        return False

    def may_be_held(self, name: str) -> bool:
        """Tell whether a dropped record of another shard may own this output name, by its hash."""
        if not self._is_sorted:
            self._hashes = [array("q", sorted(bucket)) for bucket in self._hashes]
            self._is_sorted = True
        bucket = self._hashes[(code := hash(name)) % _BUCKETS]
        at = bisect_left(bucket, code)
        return at < len(bucket) and bucket[at] == code
