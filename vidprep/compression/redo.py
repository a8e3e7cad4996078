"""A worker's checks of a source against its earlier outputs, before it replaces or confirms them.

vidprep 0.1 misread some cut and joined sources. Its records are those without a hash of the source,
and one that passes the check here gets a hash.
"""

from collections.abc import Sequence

from vidprep.compression.job import Job
from vidprep.errors import VideoError
from vidprep.manifest.records import Record
from vidprep.media.completeness import has_zeroed_block, has_zeroed_frames, reaches_declared_end
from vidprep.media.description import VideoInfo
from vidprep.media.plan import Plan
from vidprep.media.probe import probe
from vidprep.media.transcode import Request, plan_outputs
from vidprep.settings import option
from vidprep.sources.source import Source

_ROUNDING_SECONDS = 0.002


def check_nothing_is_lost(job: Job, new: Sequence[Record], path: str) -> None:
    """Raise VideoError if a changed source looks cut off, damaged or zero-filled.

    Its earlier outputs then stay. `new` are the records just made from the source at `path`.
    """
    old = [each for each in job.replaces if each.span in job.intact and not _is_same(each, new[0])]
    earlier = [each.before for each in old if each.before]
    if not earlier or not (now := new[0].before) or came_out_alike(old, new):
        return
    before = max(earlier, key=lambda video: video.frames)
    doubt = _doubt(before, now, new[0].warnings, path)
    if doubt := doubt or (_missing_images(before, now) if job.source.images else None):
        advice = f"if it is meant to be so, repeat the recipe and add {option('overwrite', True)}"
        raise VideoError("damaged", f"the file has changed, and {doubt}; {advice}")


def _missing_images(before: VideoInfo, now: VideoInfo) -> str | None:
    """Return why a folder of frames, which states no length, may be only partly there, or None."""
    if now.duration < before.duration - _ROUNDING_SECONDS or now.frames < 0.9 * before.frames:
        return f"may be unfinished: it has {now.frames:,} images, and had {before.frames:,}"
    return None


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
    """Tell whether old and new records agree in spans, source frames and output hashes."""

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


def is_unchecked(record: Record, source: Source) -> bool:
    """Tell whether a record is from vidprep 0.1, and its source has the size and time it had."""
    recorded = record.before and record.before.bytes, record.source_mtime
    return not record.source_sha256 and recorded == (source.size, source.mtime)


def passes_probe(request: Request, records: Sequence[Record]) -> bool:
    """Tell whether a source's packets confirm its records' frame numbers. False means unproven."""
    source = probe(request.path)
    timeline, packets = source.timeline, source.clock.packets
    # Reordered frames that have no timestamps are confirmed only by decoding them.
    if timeline is None or (timeline.pts is None and source.clock.delay):
        return False
    if any(not old.before or old.before.frames != len(timeline.ticks) for old in records):
        return False
    if not (packets.hidden or packets.starts_mid_gop):
        return True
    planned = {
        span: list(plan.frames)
        for span, plan in plan_outputs(request, source, timeline)
        if isinstance(plan, Plan)
    }
    every_frame = list(range(len(timeline.ticks)))
    return all(planned.get(old.span) == (old.source_frames or every_frame) for old in records)
