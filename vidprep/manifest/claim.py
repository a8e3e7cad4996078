"""Runs that start at once on an empty OUT agree on one header, without a lock.

Each writes a claim, and then looks for others. Of two that overlap, at least one sees the other.
"""

import hashlib
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from vidprep.storage.own_files import PREFIX
from vidprep.storage.run_id import has_ended, is_run_id
from vidprep.storage.store import Store

_CLAIM = f"{PREFIX}claim-"
# A claim lasts for a few requests. One that outlasts all these pauses is from a killed run.
_LONGEST_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)


def _has_rival(out: Store, own_digest: str) -> bool:
    claims = (name.removeprefix(_CLAIM).partition("-") for name in out.list_root(_CLAIM))
    return any(
        digest != own_digest and is_run_id(run_id) and not has_ended(run_id)
        for digest, _, run_id in claims
    )


@contextmanager
def claimed(out: Store, settings: str, run_id: str) -> Iterator[None]:
    """Keep runs with other `settings` from writing OUT's first header during the block."""
    digest = hashlib.sha256(settings.encode()).hexdigest()[:16]
    name = f"{_CLAIM}{digest}-{run_id}"
    out.write(name, b"", run_id)
    try:
        for longest in _LONGEST_PAUSES:
            if not _has_rival(out, digest):
                break
            out.tidy_away(name)
            time.sleep(random.uniform(longest / 2, longest))
            out.write(name, b"", run_id)
        yield
    finally:
        out.tidy_away(name)
