"""A run stores how many videos it found, so that `status` can tell how many are left."""

from contextlib import suppress

import msgspec

from vidprep.sources.shard import Shard
from vidprep.storage.own_files import PREFIX
from vidprep.storage.store import Store

_TOTAL = f"{PREFIX}total-"


def write_video_count(out: Store, videos: int, share: Shard, run_id: str) -> None:
    """Store the number of videos that all shards found, or that one share of them did."""
    ending = f"-of-{share.total}.json"
    name, data = f"{_TOTAL}{share.number}{ending}", b'{"videos": %d}\n' % videos
    if out.read(name) != data:
        out.write(name, data, run_id)
        for other in list(out.list_root(_TOTAL)):
            if not other.endswith(ending):
                out.tidy_away(other)


def read_video_count(out: Store) -> int | None:
    """Return how many videos the latest run selected, if every share of them has been counted."""
    names = list(out.list_root(_TOTAL))
    if names and all(name.endswith(f"-of-{len(names)}.json") for name in names):
        with suppress(msgspec.DecodeError, KeyError):
            notes = (
                msgspec.json.decode(out.read(name) or b"", type=dict[str, int]) for name in names
            )
            return sum(note["videos"] for note in notes)
    return None
