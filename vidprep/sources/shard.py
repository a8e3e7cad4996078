"""The splitting of a corpus into shards, for machines that never talk to each other."""

import hashlib
import os
import re
from typing import NamedTuple

from vidprep.errors import UsageError, logger
from vidprep.settings import option
from vidprep.text import name_bytes


class Shard(NamedTuple):
    """Part `number` (from 0) of a corpus split `total` ways, by a hash of each file's name."""

    number: int = 0
    total: int = 1

    def holds(self, name: str) -> bool:
        if self.total == 1:
            return True
        digest = hashlib.sha256(name_bytes(name)).digest()
        return int.from_bytes(digest[:8]) % self.total == self.number


def _from_slurm() -> Shard:
    try:
        task, low, high, count = (
            int(os.environ[f"SLURM_ARRAY_TASK_{part}"]) for part in ("ID", "MIN", "MAX", "COUNT")
        )
    except (KeyError, ValueError):
        raise UsageError(
            f"{option('shard', 'auto')} needs a Slurm job array (SLURM_ARRAY_TASK_ID, _MIN, _MAX "
            f"and _COUNT); elsewhere give {option('shard', 'I/N')}"
        ) from None
    if high - low + 1 != count or not low <= task <= high:
        raise UsageError(
            f"this Slurm array has gaps ({count} tasks with ids from {low} to {high}), so some "
            f"videos would be in no task; submit a whole range, or give {option('shard', 'I/N')}"
        )
    logger.info("to resubmit this task alone, use %s", option("shard", f"{task - low}/{count}"))
    return Shard(task - low, count)


def parse_shard(value: str | tuple[int, int] | None) -> Shard:
    if value is None:
        return Shard()
    if value == "auto":
        return _from_slurm()
    text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"shard must be 'auto' or I/N, with I from 0 to N-1, not {value!r}")
    return Shard(int(match[1]), int(match[2]))
