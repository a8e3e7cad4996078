"""The rule that `compress` adds and renews, and only `prune` takes away, as pure functions.

They hold for every file in OUT: a video's output, a side file's copy and a kept tar. `plan` is
asked before a source is read, and `settle` after. commit.py carries out what they decide.
"""

from typing import Literal, NamedTuple

from vidprep.manifest.versions import Change
from vidprep.media.description import VideoInfo
from vidprep.sources.vanished import Fate

Step = Literal["skip", "confirm", "make", "refuse"]
"""What a source needs. "confirm" means to hash the source, and remake its file if it changed."""
Present = Literal["nothing", "ours", "edited", "foreign"]
"""What OUT has under a name. "edited" is a copy that the user changed; "foreign" is not ours."""
Fault = Literal["source", "machine"]
"""What made the work fail: the source's content, or anything else."""
Verdict = Literal["publish", "keep", "delete", "fail"]
"""What becomes of a file in OUT. "fail" means that there is no file, so a failure is recorded."""

_FEW = 10
_ROUNDING_SECONDS = 0.002


def plan(
    change: Change, *, is_current: bool, holds_name: bool = False, overwrite: bool = False
) -> Step:
    """Decide what a recorded source needs.

    `is_current` says that its file in OUT is intact and has this run's settings. `holds_name` says
    that lists know the source by a name that could pass to another video, such as a row's number.
    """
    if change == "changed" and holds_name and not overwrite:
        return "refuse"
    if change == "changed" or not is_current:
        return "make"
    return "skip" if change == "same" else "confirm"


class Facts(NamedTuple):
    """What the work on one source has found."""

    present: Present
    fault: Fault | None = None
    is_doubted: bool = False
    """Whether the source has changed, and is not provably whole."""
    partner_stays: bool = False
    """Whether another file of the sample keeps an earlier version, which this file must match."""


def settle(facts: Facts, *, overwrite: bool) -> Verdict:
    """Decide what becomes of a source's file in OUT."""
    if facts.present == "edited" or facts.partner_stays:
        return "keep"
    if facts.fault == "source" and overwrite and facts.present != "foreign":
        return "delete"
    if facts.fault:
        return "fail" if facts.present == "nothing" else "keep"
    is_at_risk = facts.present == "foreign" or (facts.present == "ours" and facts.is_doubted)
    return "keep" if is_at_risk and not overwrite else "publish"


class Wholeness(NamedTuple):
    """The signs in a changed video's file of whether all of it is there."""

    warnings: list[str]
    has_zeros: bool
    has_declared_length: bool
    """Whether the file declares its length and reaches it. False for a folder of frames."""


def doubt_of_video(before: VideoInfo, now: VideoInfo, signs: Wholeness) -> str | None:
    """Return why a video's new version may hold less than the one before, or None."""
    is_shorter = now.frames < before.frames or now.duration < before.duration - _ROUNDING_SECONDS
    is_cut = "truncated" in signs.warnings
    length = f"{now.frames:,} frames in {now.duration:g} s, and had {before.frames:,}"
    if is_cut and (is_shorter or now.frames == before.frames):
        return f"is cut off: it has {length}"
    # In a longer file that is cut off, the errors are those of its last frame.
    if not is_cut and {"decode-errors", "missing-images"}.intersection(signs.warnings):
        return "now has damaged or missing frames"
    if signs.has_zeros:
        return "holds zeros, as an unfinished download does"
    if is_shorter and not signs.has_declared_length:
        return f"may be cut off: it has {length}"
    return None


def is_bulk_change(changed: int, outputs: int) -> bool:
    """Tell whether `compress` would replace so much that SRC may be another dataset."""
    return changed > _FEW and 2 * changed > outputs


def may_prune(deleted: int, outputs: int, max_delete: int | None) -> bool:
    """Tell whether `prune` may delete so many of a corpus's outputs."""
    if max_delete is not None:
        return deleted <= max_delete
    return not (deleted == outputs > 1 or (outputs > _FEW and 2 * deleted >= outputs))


def may_remove(fate: Fate, *, is_expected: bool) -> Literal["remove", "hold", "leave"]:
    """Decide what `prune` does with a source's files. `is_expected`: `max_delete` is set."""
    if fate == "present":
        return "leave"
    return "remove" if fate == "gone" or (fate == "emptied" and is_expected) else "hold"
