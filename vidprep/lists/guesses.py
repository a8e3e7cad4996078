"""The check of a list's reading against real videos. It refuses a reading, and never picks one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.matching import Matcher, Readings, normalise_path
from vidprep.lists.table import Assumption

Ways = Mapping[str, Sequence[Readings]]
"""What the same rows would name under each of several flags. The chosen flag is first."""


class Videos(NamedTuple):
    """The videos that a list may name: those in SRC, or those that a corpus has recorded."""

    root: str
    names: Callable[[], Iterable[str]]
    """A function that yields their paths from `root`. It may walk all of SRC, so it is slow."""
    out: str | None = None
    """The compressed corpus, in which a copy of the list may lie."""


def _is_rival(other: list[str | None], chosen: list[str | None]) -> bool:
    """Tell whether another reading finds videos that the chosen one misses, and not by chance."""
    differing = [
        video for video, ours in zip(other, chosen, strict=False) if video and video != ours
    ]
    found = [video for video in chosen if video]
    # A column of small numbers may fit in every row, but it names few different videos.
    return bool(differing) and (
        2 * len(differing) >= len(found) or len({*differing}) > len({*found})
    )


def check_guesses(
    choices: Mapping[str, Ways],
    assumptions: Sequence[Assumption],
    videos: Videos,
    new_matcher: Callable[[Iterable[Readings]], Matcher[None]],
) -> None:
    """Raise UsageError if another way fits as well as a choice, or an assumption is false.

    The key of each of the `choices` is a sentence that says what is unclear.
    """
    names = {name for ways in choices.values() for each in ways.values() for name in each}
    names |= {(each.text,) for each in assumptions}
    matcher = new_matcher(names)
    starts = {
        normalise_path(n).rpartition("/")[2].partition(".")[0] for each in names for n in each
    }
    for video in videos.names():
        if not video.isascii() or video.rpartition("/")[2].partition(".")[0] in starts:
            matcher.offer(video, None)
    found = {name: min(match.sources) for name in names if (match := matcher.match(name))}
    for text, is_video, message in assumptions:
        if not is_video and (text,) in found:
            raise UsageError(message.replace("{video}", found[text,]))
    for unclear, ways in choices.items():
        finds = {flag: [*map(found.get, each)] for flag, each in ways.items()}
        (taken, chosen), *others = finds.items()
        if rivals := [flag for flag, other in others if _is_rival(other, chosen)]:
            flags = [taken, *rivals] if any(chosen) else [*rivals, taken]
            said = (f"{flag} finds {next(filter(None, finds[flag]), 'none')}" for flag in flags)
            raise UsageError(f"{unclear}. Give one: {', and '.join(said)}")
    for text, is_video, message in assumptions:
        if is_video and found and (text,) not in found:
            raise UsageError(message)
