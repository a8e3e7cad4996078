"""Which records `prune --list` may remove. Any doubt about the list stops it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NoReturn

from vidprep.corpus.frame_times import frame_clock
from vidprep.corpus.layout import Layout
from vidprep.errors import UsageError, VideoError
from vidprep.lists.entries import VideoList
from vidprep.lists.matching import Matcher
from vidprep.manifest.index import ManifestIndex
from vidprep.manifest.records import PRUNED, Done, Record, was_found
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.discovery import Discovery
from vidprep.sources.source import Problem, Source
from vidprep.text import counted


def _refuse(reason: str) -> NoReturn:
    raise UsageError(f"{reason}, so nothing was pruned. Fix the list, or list only names")


def _sources(recorded: dict[str, None], in_source: Discovery) -> Iterator[Source]:
    """Yield the recorded sources, and the videos in SRC that have not been compressed."""
    yield from (Source(name, 0, None) for name in recorded)
    yield from (
        each for each in in_source if isinstance(each, Source) and each.name not in recorded
    )


def _check_names(unmatched: list[str], index: ManifestIndex, *, trusts_missing: bool) -> None:
    """Refuse names that fit no source, since each may be a garbled name of a video to keep."""
    # A list from `remap` would otherwise lose every video whose extension has changed.
    outputs: Matcher[None] = Matcher([(name,) for name in unmatched], "/")
    for record in index.records():
        outputs.offer(record.output_name or "", None)
    if renamed := next((name for name in unmatched if outputs.match((name,))), None):
        raise UsageError(f"{renamed} in the list is an output; give a list that names the sources")
    pruned: Matcher[None] = Matcher([(name,) for name in unmatched], "/")
    for name in index.failed_with(PRUNED):
        if any(map(was_found, index.records_of(name))):
            pruned.offer(name, None)
    unknown = [name for name in unmatched if not pruned.match((name,))]
    # `compress` records a garbled name as missing too, so such a record proves nothing.
    if strangers := [name for name in unknown if not index.records_of(name)]:
        count = counted(len(strangers), "name")
        _refuse(f"the list has {count} that the corpus does not know, such as {strangers[0]}")
    if unknown and not trusts_missing:
        raise UsageError(
            f"the list has {counted(len(unknown), 'name')} for which no video was ever found, such "
            f"as {unknown[0]}, so nothing was pruned. If they are spelled right, add "
            + option("max_delete", ...)
        )


def match_list(
    videos: VideoList | None,
    index: ManifestIndex,
    layout: Layout,
    in_source: Discovery,
    *,
    trusts_missing: bool,
) -> Callable[[Record], bool]:
    """Return a test of whether the list names a record, or raise if it may have been misread.

    With `trusts_missing`, names that `compress` recorded as missing are taken to be spelled right.
    """
    if videos is None:
        return lambda record: True
    if videos.bad_rows:
        raise UsageError(f"{videos.bad_rows[0].name}: {videos.bad_rows[0].message}")
    recorded = dict.fromkeys(record.source_name for record in index.records() if was_found(record))
    in_source.on_other = videos.offer_other
    spans: dict[str, set[Span | None]] = {}
    unmatched = []
    for item, wanted, _ in videos.select(_sources(recorded, in_source)):
        if isinstance(item, Problem) and item.kind == "ambiguous":
            raise UsageError(f"{item.name} in the list is ambiguous: {item.message}")
        if isinstance(item, Problem) and item.kind == "missing":
            unmatched.append(item.name)
        spans.setdefault(item.name, set()).update(wanted)
    if recorded and recorded.keys().isdisjoint(spans):
        _refuse("the list names none of the corpus's sources")

    @lru_cache(maxsize=1)
    def listed_spans(source: str) -> set[Span | None]:
        known = next((each for each in index.records_of(source) if each.before), None)
        listed = spans[source]
        if counting := videos.counting:
            with suppress(VideoError):
                if isinstance(known, Done):
                    seconds = counting.spans(listed, frame_clock(known))
                    return {*seconds, *(at for span in seconds for at in layout.due(span, known))}
            # Without a frame rate the listed spans are unknown, so every record stays.
            return {record.span for record in index.records_of(source)}
        return listed.union(*(layout.due(span, known) for span in listed))

    def is_in_list(record: Record) -> bool:
        if record.source_name not in spans:
            return not was_found(record)  # Such as a folder that cannot be read.
        if not layout.has_segments or record.span is None or None in spans[record.source_name]:
            return True
        return record.span in listed_spans(record.source_name)

    left_out = {record.source_name for record in index.records() if not is_in_list(record)}
    if unmatched:
        _check_names(unmatched, index, trusts_missing=trusts_missing or not left_out)
    for entries in videos.lists:
        if doubt := next(entries.doubts(left_out), None):
            _refuse(f"{entries.file}: {doubt}")
    return is_in_list
