"""The check that a changed source gives no less than its earlier outputs hold."""

from vidprep.compression.job import Job
from vidprep.errors import VideoError
from vidprep.manifest.records import Record
from vidprep.media.completeness import has_zeroed_frames, reaches_declared_end
from vidprep.media.description import DAMAGE_WARNINGS

_ROUNDING_SECONDS = 0.002


def check_nothing_is_lost(job: Job, new: Record, path: str) -> None:
    """Raise VideoError if a changed source may be a download that has started again.

    A longer video may replace earlier outputs. One that is as long must show no damage, and a
    shorter one must also prove that it is whole. `new` is any new record of the source at `path`.
    """
    changed = (old for old in job.replaces if old.span in job.intact and not _is_same(old, new))
    earlier = [old.before for old in changed if old.before]
    if not earlier or not (now := new.before):
        return
    frames, seconds = max(old.frames for old in earlier), max(old.duration for old in earlier)
    is_shorter = now.frames < frames or now.duration < seconds - _ROUNDING_SECONDS
    if now.frames > frames and not is_shorter:
        return
    length = f"{now.frames:,} frames in {now.duration:g} s, and had {frames:,} in {seconds:g} s"
    if DAMAGE_WARNINGS.intersection(new.warnings) or has_zeroed_frames(path):
        fault = "is cut off or damaged"
    elif is_shorter and not reaches_declared_end(path):
        fault = "may be cut off"
    else:
        return
    advice = "if it is meant to be so, repeat the recipe and add --overwrite"
    raise VideoError("damaged", f"the file has changed and {fault}: it has {length}; {advice}")


def _is_same(old: Record, new: Record) -> bool:
    """Tell whether two records are of the same source, also if the older one has no hash."""
    if old.source_sha256:
        return old.source_sha256 == new.source_sha256
    assert old.before and new.before
    is_untouched = (old.before.bytes, old.source_mtime) == (new.before.bytes, new.source_mtime)
    return is_untouched or (old.before, old.warnings) == (new.before, new.warnings)
