"""Failed redos, which only the journals hold, since the manifest keeps the earlier record."""

from collections.abc import Iterable

from vidprep.manifest.records import Failed, FailedRedo, time_after
from vidprep.text import escape, unescape


class FailedRedos:
    """A tracker of sources that failed to re-encode and keep their earlier outputs."""

    def __init__(self, earlier: list[FailedRedo]) -> None:
        self._earlier = {unescape(each.failed_redo): each.written for each in earlier}
        self._new: dict[str, FailedRedo] = {}

    @property
    def unsettled(self) -> list[str]:
        """The sources that failed to re-encode in an earlier run, and have not been retried."""
        return list(self._earlier)

    def __contains__(self, source: str) -> bool:
        """Tell whether a source keeps an earlier output that it has failed to renew."""
        return source in self._earlier or bool(source in self._new and self._new[source].errors)

    def settle(self, source: str) -> list[FailedRedo]:
        """Return the journal line that withdraws a source's failure in an earlier run, or []."""
        if source not in self._earlier:
            return []
        written = time_after(self._earlier.pop(source))
        line = self._new[source] = FailedRedo(escape(source), written, [])
        return [line]

    def add(self, failures: Iterable[Failed]) -> list[FailedRedo]:
        lines = {}
        for record in failures:
            source = record.source_name
            self.settle(source)
            last = self._new.get(source) or FailedRedo(escape(source), 0, [])
            last.errors.append((record.span, record.error))
            lines[source] = self._new[source] = FailedRedo(
                last.failed_redo, time_after(last.written), last.errors
            )
        return list(lines.values())
