"""The one-time check of outputs from vidprep 0.1, which misread some cut and joined sources.

Its records are those without a hash of the source. A record that passes the check gets one.
"""

from collections.abc import Sequence

from vidprep.manifest.records import Record
from vidprep.media.plan import Plan
from vidprep.media.probe import probe
from vidprep.media.transcode import Request, plan_outputs
from vidprep.sources.source import Source


def is_unchecked(record: Record, source: Source) -> bool:
    """Tell whether a record is from vidprep 0.1, and its source has the size and time it had."""
    recorded = record.before and record.before.bytes, record.source_mtime
    return not record.source_sha256 and recorded == (source.size, source.mtime)


def passes_probe(request: Request, records: Sequence[Record]) -> bool:
    """Tell whether a source's packets prove its records right. If not, only an encode can tell."""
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
