"""The small files in which each shard says how many videos it found, and whether it is at work.

The last shard to finish merges the journals.
"""

from contextlib import suppress

import msgspec

from vidprep.errors import logger
from vidprep.manifest.integrity import snapshot_has_size_of
from vidprep.manifest.journal import list_journals
from vidprep.sources.shard import Shard
from vidprep.storage.own_files import PREFIX, SNAPSHOT, has_ended, is_run_id
from vidprep.storage.store import Store

_STATE, _ENDED = f"{PREFIX}shard-", "ended"
QUICK_MERGE_BYTES = 8 << 20
_TOTAL = f"{PREFIX}total-"


def _state_file(shard: Shard) -> str:
    return f"{_STATE}{shard.number}-of-{shard.total}"


def mark_at_work(out: Store, shard: Shard, run_id: str) -> None:
    if shard.total > 1:
        out.write(_state_file(shard), run_id.encode())


def _is_at_work(out: Store, name: str) -> bool:
    state = (out.read(name) or b"").decode(errors="replace")
    return is_run_id(state) and not has_ended(state)


def leave(out: Store, shard: Shard) -> bool:
    """Mark this shard as ended, and tell whether it should merge the journals into the manifest.

    An unsharded run always should. Large journals wait until no other shard is at work.
    """
    if shard.total == 1:
        return True
    if out.read(_state_file(shard)) != _ENDED.encode():
        out.write(_state_file(shard), _ENDED.encode())
    journals = list_journals(out)
    if [each.state for each in journals] == ["base"] and snapshot_has_size_of(out, journals[0]):
        return shard.number == 0  # Only one shard pays for the hashes that reveal damage.
    states = [name for name in out.list_root(_STATE) if name.endswith(f"-of-{shard.total}")]
    sizes = [(each.state, stat.size) for each in journals if (stat := out.stat(each.name))]
    merged = sum(size for state, size in sizes if state == "base")
    waiting = sum(size for _, size in sizes) - merged
    # Some shards may never start, so a merge is also due whenever the journals have doubled.
    is_due = len(states) == shard.total or waiting >= merged
    if merged + waiting < QUICK_MERGE_BYTES or (
        is_due and not any(_is_at_work(out, name) for name in states)
    ):
        return True
    logger.info("%s is left for the last shard to bring up to date", SNAPSHOT)
    return False


def write_video_count(out: Store, videos: int, share: Shard) -> None:
    """Store how many videos a shard has, and delete counts for another number of shards."""
    ending = f"-of-{share.total}.json"
    name, data = f"{_TOTAL}{share.number}{ending}", b'{"videos": %d}\n' % videos
    if out.read(name) != data:
        out.write(name, data)
        for other in list(out.list_root(_TOTAL)):
            if not other.endswith(ending):
                out.tidy_away(other)


def read_video_count(out: Store) -> int | None:
    """Return the total of the shards' stored video counts, or None if any is missing."""
    names = list(out.list_root(_TOTAL))
    if names and all(name.endswith(f"-of-{len(names)}.json") for name in names):
        with suppress(msgspec.DecodeError, KeyError):
            notes = (
                msgspec.json.decode(out.read(name) or b"", type=dict[str, int]) for name in names
            )
            return sum(note["videos"] for note in notes)
    return None
