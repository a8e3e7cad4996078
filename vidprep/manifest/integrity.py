"""A merged journal and manifest.jsonl hold the same records, so each can repair the other.

The merged journal's name holds a hash of its content, and the size of its manifest.jsonl.
"""

from contextlib import suppress

from vidprep.manifest.journal import JournalFile
from vidprep.manifest.records import FAILED_REDO_START, SIDE_FILE_START
from vidprep.storage.hashing import sha256_in, sha256_of
from vidprep.storage.own_files import PREFIX, SNAPSHOT
from vidprep.storage.store import Store

_HASH_LENGTH = 24


def base_journal_name(sha256: str, snapshot_size: int) -> str:
    return f"{PREFIX}base-{sha256[:_HASH_LENGTH]}-{snapshot_size}.jsonl"


def _is_named_for(base: JournalFile, sha256: str | None) -> bool:
    return sha256 is not None and base.name.startswith(f"{PREFIX}base-{sha256[:_HASH_LENGTH]}-")


def is_for_snapshot(line: bytes) -> bool:
    """Tell whether a journal line is for manifest.jsonl: a video's record that is not retired."""
    is_of_video = not line.startswith((SIDE_FILE_START, FAILED_REDO_START))
    return is_of_video and b'"status":"retired"' not in line


def is_base_damaged(out: Store, base: JournalFile) -> bool:
    """Tell whether a merged journal's hash differs from that in its name. False if it is gone."""
    sha256 = sha256_in(out, base.name)
    return sha256 is not None and not _is_named_for(base, sha256)


def is_base_intact(out: Store, base: JournalFile) -> bool:
    return _is_named_for(base, sha256_in(out, base.name))


def snapshot_has_size_of(out: Store, base: JournalFile) -> bool:
    stat = out.stat(SNAPSHOT)
    return stat is not None and base.name.endswith(f"-{stat.size}.jsonl")


def holds_only_the_manifest(out: Store, journal: JournalFile) -> bool:
    """Tell whether a journal is merged and has only manifest.jsonl's lines, going by its size."""
    stat = out.stat(journal.name) if journal.state == "base" else None
    return stat is not None and journal.name.endswith(f"-{stat.size}.jsonl")


def snapshot_matches(out: Store, base: JournalFile) -> bool:
    """Tell whether manifest.jsonl is exactly the merged journal's unretired records of videos."""
    if not snapshot_has_size_of(out, base):
        return False
    sha256 = sha256_in(out, SNAPSHOT)
    if _is_named_for(base, sha256):  # The two files are the same, as they usually are.
        return True
    with out.storage_errors("read"), suppress(FileNotFoundError), out.open(base.name) as file:
        return sha256 == sha256_of(filter(is_for_snapshot, file))
    return False
