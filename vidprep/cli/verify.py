"""The `vidprep verify` command."""

import math
import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

import vidprep
from vidprep.cli import flags
from vidprep.cli.flags import flag, flags_for, keywords, switch, with_flags
from vidprep.cli.terminal import progress_display, say, say_list, show, table
from vidprep.text import counted

if TYPE_CHECKING:
    from vidprep.verification.cosines import EmbedResult, ModelResult

_WORST, _NEAR_DB = 3, 5


def with_default_model(words: list[str]) -> list[str]:
    """Spell a bare --embed as --embed=, since typer has no flag whose value is optional."""
    spelled = list(words)
    for at, (word, following) in enumerate(zip(words, [*words[1:], "-"], strict=False)):
        if word == "--embed" and (
            following.startswith("-") or "://" in following or _is_corpus_folder(following)
        ):
            spelled[at] = "--embed="
    return spelled


def _is_corpus_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.exists(os.path.join(path, "config.json"))


@with_flags(flags_for("jobs"), flags.LIST)
def command(
    context: typer.Context,
    out: flags.NearbyOut = None,
    source: flags.Source = None,
    sample: Annotated[int | None, flag("Check only this many videos. Default: all.", "N")] = None,
    frames: Annotated[int, flag("Frames to compare in each video.", "N")] = 8,
    reader: flags.Reader = None,
    min_psnr: Annotated[
        float | None, flag("The floor for each video's mean luma PSNR. Default: 30.", "DB")
    ] = None,
    embed: Annotated[
        str | None,
        flag("Also ask an image or video model. Default: openai/clip-vit-base-patch32.", "[MODEL]"),
    ] = None,
    min_cosine: flags.MinCosine = None,
    labels: Annotated[
        str | None, flag("A zero-shot video model's class names, one on each line.", "FILE")
    ] = None,
    sampler: Annotated[
        str | None, flag("The frames that the model's loader takes. Default: uniform.", "SPEC")
    ] = None,
    captions: Annotated[
        str | None, flag("Measure recall with the captions in this field of --list.", "FIELD")
    ] = None,
    probe: Annotated[
        str | None, flag("Train a classifier on this field of --list, or on `folder`.", "FIELD")
    ] = None,
    device: Annotated[
        str | None, flag("Where the model runs. Default: a GPU if there is one.", "NAME")
    ] = None,
    outputs_only: Annotated[bool, switch("--outputs-only", "Check with no source.")] = False,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    **_: Any,
) -> None:
    """Check that the frames are still equivalent.

    It reads each output with decord, by random seeks, and compares it with its source at the same
    moments. It exits 1 if any video fails. With --reader, it checks the seeks of that reader.

    \b
    Examples:
      vidprep verify
      vidprep verify dataset_compressed --sample 200 --min-psnr 36 --embed
      vidprep verify --embed microsoft/xclip-base-patch32 --labels classes.txt
      vidprep verify --embed google/siglip-base-patch16-224 --list val.csv --captions caption
      vidprep verify --embed microsoft/xclip-base-patch32 --probe folder
      vidprep verify made_by_another_tool/ --source dataset/
    """
    settings = keywords(context, embed=embed == "" or embed)
    with progress_display() as progress:
        result = vidprep.verify(**settings, progress=progress)
    show(result, describe, as_json=as_json)
    raise typer.Exit(0 if result.ok else 1)


def describe(result: "vidprep.VerifyResult") -> None:
    from vidprep.verification.verify import worst_first

    verdict = "PASSED" if result.ok else "FAILED"
    if result.tasks():  # They have verdicts of their own.
        verdict = f"The frames {verdict}"
    say(
        f"{verdict}: {counted(result.checked, 'video')} checked with {result.reader}, "
        f"{result.failed:,} failed"
    )
    if result.embed and not result.embed.ok:
        say(
            f"The mean cosine is {result.embed.frame_cosine:.4f}, below {result.embed.min_cosine:g}"
        )
    if result.model and not result.model.ok:
        say(f"The mean cosine is {result.model.cosine:.4f}, below {result.model.min_cosine:g}")
    if result.outputs_only:
        say("Hashes, counts and seeks were checked. No frame was compared with a source")
    elif unseen := sum(video.ok and video.psnr is None for video in result.videos):
        say(f"Frames were NOT compared for {unseen:,} of them; see the notes")
    if result.unpaired:
        say(f"NOT checked, for lack of a partner: {counted(len(result.unpaired), 'video')}")
    ranked = sorted(result.videos, key=worst_first)
    if result.psnr is not None:
        floor = f"; a video fails below {result.min_psnr:g}" if result.min_psnr else ""
        table(
            [
                (
                    "Luma PSNR",
                    f"mean {result.psnr:.1f} dB, worst frame {result.worst_psnr:.1f} dB{floor}",
                ),
                ("SSIM", f"mean {result.ssim:.4f}, worst frame {result.worst_ssim:.4f}"),
                ("Time offset", f"at most {abs(result.offset_ms or 0):.0f} ms"),
            ]
        )
        measured = sorted((v.psnr, v.output) for v in ranked if v.psnr is not None)
        near = math.inf if result.min_psnr is None else result.min_psnr + _NEAR_DB
        lowest = (each for each in measured[:_WORST] if each[0] < near)
        say_list("Lowest quality", [f"{psnr:.1f} dB  {name}" for psnr, name in lowest])
    say_list("Notes", [*dict.fromkeys(f"{v.source}: {note}" for v in ranked for note in v.notes)])
    say_list("Sources without an output, and outputs without a source", result.unpaired)
    say_list("Stray videos, which the manifest does not know", result.stray)
    say_list("Problems", [f"{video.output}: {text}" for video in ranked for text in video.problems])
    if result.embed:
        _describe_embeddings(result.embed)
    if result.model:
        _describe_answers(result.model)
    for heading, task in result.tasks().items():
        say(f"{heading}:")
        table(task.rows())
        say(task.summary)


def _describe_answers(model: "ModelResult") -> None:
    say(f"{model.name} on {counted(model.videos, 'video')}, sampled as {model.sampler}:")
    table(model.rows())
    say(model.advice)
    changed = [f"{each.output}: {each.before} -> {each.after}" for each in model.changed]
    say_list("Changed answers", changed)
    say_list("NOT given to the model", model.left_out)


def _describe_embeddings(embed: "EmbedResult") -> None:
    say(f"Cosine similarity to the source, as {embed.model} sees it:")
    table(
        [
            ("Frames", f"mean {embed.frame_cosine:.3f}, worst {embed.worst_frame_cosine:.3f}"),
            ("Clips", f"mean {embed.clip_cosine:.3f}, worst {embed.worst_clip_cosine:.3f}"),
            ("Yardstick", f"{embed.yardstick:.3f} between a source frame and its own next frame"),
            (
                "Matches",
                f"{embed.retrieval:.0%} of {counted(embed.clips, 'clip')} find their source",
            ),
        ]
    )
    say_list("NOT given to the model", [*embed.left_out])
