"""The check that a changed source gives no less than its earlier outputs hold."""

from collections.abc import Sequence

from vidprep.compression.job import Job
from vidprep.errors import VideoError
from vidprep.manifest.records import Record
from vidprep.media.completeness import has_zeroed_block, has_zeroed_frames, reaches_declared_end
from vidprep.media.description import VideoInfo

_ROUNDING_SECONDS = 0.002


def check_nothing_is_lost(job: Job, new: Sequence[Record], path: str) -> None:
    """Raise VideoError if a changed source may be a download that has started again.

    `new` are the records of the outputs that the source at `path` has just given.
    """
    old = [each for each in job.replaces if each.span in job.intact and not _is_same(each, new[0])]
    earlier = [each.before for each in old if each.before]
    if not earlier or not (now := new[0].before) or came_out_alike(old, new):
        return
    before = max(earlier, key=lambda video: video.frames)
    if doubt := _doubt(before, now, new[0].warnings, path):
        advice = "if it is meant to be so, repeat the recipe and add --overwrite"
        raise VideoError("damaged", f"the file has changed, and {doubt}; {advice}")


def _doubt(before: VideoInfo, now: VideoInfo, warnings: list[str], path: str) -> str | None:
    """Return why a source's new version may hold less than the one before, or None."""
    is_shorter = now.frames < before.frames or now.duration < before.duration - _ROUNDING_SECONDS
    is_longer = now.frames > before.frames and not is_shorter
    length = f"{now.frames:,} frames in {now.duration:g} s, and had {before.frames:,}"
    if "truncated" in warnings and not is_longer:
        return f"is cut off: it has {length}"
    # In a longer file that is cut off, the errors are those of its last frame.
    if "decode-errors" in warnings and "truncated" not in warnings:
        return "now has damaged frames"
    # Padding is zeros too, so a block of them counts only in a file that has kept its size.
    if (now.bytes == before.bytes and has_zeroed_block(path)) or has_zeroed_frames(path):
        return "holds zeros, as an unfinished download does"
    if is_shorter and not reaches_declared_end(path):
        return f"may be cut off: it has {length}"
    return None


def came_out_alike(old: Sequence[Record], new: Sequence[Record]) -> bool:
    """Tell whether encoding a source again gave the same files, of the same source frames."""

    def essentials(records: Sequence[Record]) -> dict[object, object]:
        return {
            each.span: (each.before.frames, each.source_frames, each.after.sha256)
            for each in records
            if each.before and each.after
        }

    return essentials(old) == essentials(new)


def _is_same(old: Record, new: Record) -> bool:
    """Tell whether two records are of the same source, also if the older one has no hash."""
    if old.source_sha256:
        return old.source_sha256 == new.source_sha256
    assert old.before and new.before
    is_untouched = (old.before.bytes, old.source_mtime) == (new.before.bytes, new.source_mtime)
    return is_untouched or (old.before, old.warnings) == (new.before, new.warnings)
