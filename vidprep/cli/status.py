"""The `vidprep status` command."""

from typing import TYPE_CHECKING, Annotated

import vidprep
from vidprep.cli import flags
from vidprep.cli.recipe_words import recipe_in_words
from vidprep.cli.terminal import say, say_list, say_totals, say_vanished, show, suggest
from vidprep.text import counted

if TYPE_CHECKING:
    from vidprep.reporting.status import FailedVideo


def command(
    out: flags.NearbyOut = None,
    failed: Annotated[bool, flags.switch("--failed", "List each failure with its cause.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Summarise what is done, what failed and why.

    It also works while shards are running, and then tells how far the whole job is.

    \b
    Examples:
      vidprep status
      vidprep status dataset_compressed --failed
    """
    show(vidprep.status(out, failed=failed), _describe, as_json=as_json)


def _failure(video: "FailedVideo") -> str:
    span = f" [{video.span[0]:g}, {video.span[1]:g})" if video.span else ""
    return f"{video.source}{span}: {video.kind}: {video.message}"


def _describe(status: "vidprep.StatusResult") -> None:
    if status.failed_videos is not None:
        for video in status.failed_videos:
            say(_failure(video) + (" (its earlier output stays)" if video.kept else ""))
        if not status.failed_videos:
            say("No video has failed.")
        return
    say(f"{status.out}, from {status.source}")
    start = status.profile or "vidprep 0.1, whose profiles are @1"
    say(f"Recipe, from {start}: {recipe_in_words(status.recipe)}")
    say(f"{status.done:,} done, {status.failed:,} failed")
    advice = "compress them again, or drop them with prune --list"
    for what, count in (("recipe", status.outdated), ("layout", status.other_layout)):
        if count:
            say(f"Of those done, with an earlier {what}: {count:,}; {advice}")
    say_vanished(status.vanished, status.out)
    if status.vanished is None:
        say("The source cannot be listed, so it was not checked for videos that are gone")
    if status.total and status.videos < status.total:
        share = status.videos / status.total
        say(f"The whole job: {status.videos:,} of {counted(status.total, 'video')} ({share:.0%})")
    if status.unfinished_runs:
        say(f"{counted(status.unfinished_runs, 'run')} still at work, or killed and not resumed")
    say_totals(status)
    title = f"{counted(len(status.failed_redos), 'redo')} failed, and the earlier outputs stay"
    say_list(title, list(map(_failure, status.failed_redos)))
    if status.failed:
        suggest("status", status.out, "--failed")
