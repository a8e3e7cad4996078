"""This module tells a source root that has moved from another dataset, by comparing videos."""

import os
from contextlib import suppress

from vidprep.errors import VideoError
from vidprep.manifest.header import Header
from vidprep.manifest.index import open_index
from vidprep.manifest.records import OK, Record
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import archive_kind, is_video
from vidprep.sources.source import Source
from vidprep.storage.identity import is_same_place
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import open_store
from vidprep.storage.store import Store

_SOURCES_TO_COMPARE = 32


def is_recorded_content(fetcher: Fetcher, source: Source, record: Record) -> bool:
    """Tell whether a source has the size and the checksums that its record states."""
    if not record.before or (record.before.bytes, record.source_crc) != (source.size, source.crc):
        return False
    if record.source_sha256 is None or source.crc is not None:
        return True
    with suppress(VideoError):
        return record.source_sha256 == fetcher.sha256(source)
    return False


def is_same_dataset(fetcher: Fetcher, out: Store, stored: Header) -> bool:
    """Tell whether the fetcher's source root holds the videos that OUT was made from."""
    root, old = fetcher.root, open_store(stored.source_root)
    old_folder, old_name = old.parent_and_name()
    was_one_file = is_video(old_name) or archive_kind(old_name)
    # Sources are named from their folder, even where SRC is one file.
    if is_same_place(old, root.whole) or (
        not root.is_lmdb and is_same_place(old_folder if was_one_file else old, root.store)
    ):
        return True
    same = different = 0
    with open_index(out) as index:
        if not any(record.status == OK for record in index.records()):
            return True

        def done_record(name: str) -> Record | None:
            return next((each for each in index.records_of(name) if each.status == OK), None)

        for found in Discovery(fetcher, out, is_listed=lambda name: bool(done_record(name))):
            if isinstance(found, Source) and (record := done_record(found.name)):
                is_same = is_recorded_content(fetcher, found, record)
                same, different = same + is_same, different + (not is_same)
                if same + different == _SOURCES_TO_COMPARE:
                    break
    # A moved dataset may have changed a little too. In a tie, it has moved if its old root is gone.
    has_left = isinstance(old, LocalStore) and not os.path.exists(old.root)
    return same > different or (same == different > 0 and has_left)
