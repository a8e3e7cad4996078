"""A shard indexes only its own records, so that its start costs little more than its share."""

import os
import re
from array import array
from bisect import bisect_left

from vidprep.sources.file_types import enclosing_archives
from vidprep.sources.shard import Shard

# Nearly every line begins like this. Others, such as failures and escaped names, are all kept.
_FINISHED = re.compile(
    rb'\{"source":"([^"\\]*)","output":"([^"\\]*)","status":"ok","span":(null|\[[^]]*]),"escaped":f'
)
_SIDE_FILE = re.compile(rb'\{"side_file":"[^"]*","source":"([^"\\%]*)"')
_MAY_BE_MEMBER = re.compile(rb"\.(?:tar|gz|tgz|zip)/", re.IGNORECASE)
_CLIP_SUFFIX = re.compile(rb"_\d+-\d+(?=(?:\.[^./]*)?$)")
_BUCKETS = 1024


class ShardFilter:
    """A ShardFilter passes over other shards' finished records, without decoding them.

    It keeps a hash of the name that each holds, in 8 bytes, so that no name is given out twice.
    """

    def __init__(self, shard: Shard, *, keeps_side_files: bool) -> None:
        self._shard, self._keeps_side_files = shard, keeps_side_files
        self._hashes = [array("q") for _ in range(_BUCKETS)]
        self._is_sorted = True

    def _is_own(self, source: bytes) -> bool:
        if self._shard.holds(source):
            return True
        archives = enclosing_archives(os.fsdecode(source)) if _MAY_BE_MEMBER.search(source) else ()
        return any(map(self._shard.holds, archives))

    def keeps(self, line: bytes) -> bool:
        if not (finished := _FINISHED.match(line)):
            side_file = None if self._keeps_side_files else _SIDE_FILE.match(line)
            return not side_file or self._is_own(side_file[1])
        source, name, span = finished.groups()
        if self._is_own(source):
            return True
        if span != b"null":
            # Its base name is its folder, or for a clip its name without the times.
            folder, _, last = name.rpartition(b"/")
            name = _CLIP_SUFFIX.sub(b"", name) if b"_" in last else folder
        self._hashes[(code := hash(name)) % _BUCKETS].append(code)
        self._is_sorted = False
        return False

    def may_be_held(self, name: str) -> bool:
        """Tell whether a record that was passed over may hold this base name."""
        if not self._is_sorted:
            self._hashes, self._is_sorted = [array("q", sorted(own)) for own in self._hashes], True
        bucket = self._hashes[(code := hash(os.fsencode(name))) % _BUCKETS]
        at = bisect_left(bucket, code)
        return at < len(bucket) and bucket[at] == code
