"""Sums over records, for the summaries that commands print."""

from collections import Counter
from dataclasses import dataclass, field

from vidprep.manifest.records import Done, Record


@dataclass
class Totals:
    """Running counts and sizes of records. A source's records must be added consecutively."""

    videos: int = 0
    ok: int = 0
    failed: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    cpu_seconds: float = 0.0
    snap_offset: float = 0.0
    failures: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """The first "source: message" of each kind of failure, by kind."""
    _last_seen: str | None = None
    _last_sized: str | None = None

    def add(self, record: Record) -> None:
        self.videos += record.source != self._last_seen
        self._last_seen = record.source
        if isinstance(record, Done):
            self.ok += 1
            self.bytes_before += record.before.bytes * (record.source != self._last_sized)
            self._last_sized = record.source
            self.bytes_after += record.after.bytes
            self.cpu_seconds += record.cpu_seconds or 0
            self.warnings.update(record.warnings)
            for step in record.transforms:
                if step["op"] == "snap":
                    self.snap_offset = max(self.snap_offset, step["largest_offset"])
        elif record.error:
            self.failed += 1
            self.failures[record.error.kind] += 1
            self.examples.setdefault(record.error.kind, f"{record.source}: {record.error.message}")
