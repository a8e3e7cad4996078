"""The `vidprep tune` command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import vidprep
from vidprep.cli import flags
from vidprep.cli.flags import LIST, RECIPE, as_words, flag, flags_for, keywords, with_flags
from vidprep.cli.terminal import say, show, suggest, table, with_range
from vidprep.text import counted, show_bytes, show_seconds

if TYPE_CHECKING:
    from vidprep.tuning.search import Candidate

_HEADER = ("", "encoding", "CPU ms/clip", "size", "mean dB", "worst dB")


@with_flags(RECIPE, LIST, flags_for("jobs"))
def command(
    context: typer.Context,
    src: flags.Src,
    out: Annotated[
        str | None, flag("Write the pick as a profile.", "FILE.toml", "--out", "-o")
    ] = None,
    reader: flags.Reader = None,
    sampler: Annotated[str, flag(f"{flags.SAMPLER_FORMS}.", "SPEC")] = "uniform:8",
    min_psnr: Annotated[
        float | None,
        flag("The floor for each video's mean luma PSNR. Default: the profile's own.", "DB"),
    ] = None,
    embed: Annotated[
        str | None, flag("Also compare an image model's embeddings.", "[MODEL]")
    ] = None,
    min_cosine: flags.MinCosine = None,
    max_size: Annotated[
        str | None, flag("A share of the source, such as 20%, or a size.", "N%|SIZE")
    ] = None,
    sample: Annotated[int, flag("Try the encodings on this many videos.", "N")] = 24,
    seed: flags.Seed = 0,
    overwrite: flags.ReplaceFile = False,
    as_json: flags.Json = False,
    **_: Any,
) -> None:
    """Find the fastest recipe for your loader.

    It tries codecs, GOPs and encoder settings on a sample. It does not vary what a flag sets.
    If nothing meets the limits, it shows the nearest, writes no profile and exits 1.

    \b
    Examples:
      vidprep tune dataset/ --min-psnr 38 -o mine.toml
      vidprep tune kinetics/ --profile action --sampler clip:16x4 --max-size 30% -o k400.toml
    """
    settings = keywords(context, embed=embed == "" or embed)
    result = vidprep.tune(**settings)
    show(result, _describe, as_json=as_json)
    if result.ok and out and not as_json:
        suggest("compress", src, "--profile", out, *as_words(settings, LIST))
    raise typer.Exit(0 if result.ok else 1)


def _encoding(candidate: "Candidate") -> str:
    if candidate.codec == "mjpeg":
        return f"mjpeg qscale={candidate.qscale}"
    return (
        f"h264 gop={candidate.gop} crf={candidate.crf:g} preset={candidate.preset} "
        f"fast_decode={str(candidate.fast_decode).lower()}"
    )


def _describe(result: "vidprep.TuneResult") -> None:
    say(
        f"{result.reader}, {result.sampler}, on {result.sampled:,} of "
        f"{counted(result.videos, 'video')}; each must reach {result.min_psnr:.1f} dB"
        + (f", and their mean a cosine of {result.min_cosine:g}" if result.min_cosine else "")
    )
    rows: list[tuple[object, ...]] = [(*_HEADER, "cosine" if result.pick.cosine else "", "")]
    for each in result.candidates:
        mark = "pick" if result.ok else "nearest"
        notes = {"the profile": each.is_start, "estimated": each.is_estimate}
        remarks = [*(note for note, applies in notes.items() if applies), *each.misses]
        rows.append(
            (
                mark if each == result.pick else "",
                _encoding(each),
                f"{each.cpu_ms_per_clip:.1f}",
                f"{each.bytes / result.source_bytes:.1%}",
                f"{each.psnr:.1f}",
                f"{each.worst_psnr:.1f}",
                f"{each.cosine:.4f}" if each.cosine else "",
                ", ".join(remarks),
            )
        )
    table(rows, "llrrrrr")
    if not result.ok:
        say(f"Nothing meets the limits. The nearest is {' and '.join(result.pick.misses)}.")
    predicted = result.predicted
    size = with_range(predicted.bytes, predicted.bytes_range, show_bytes)
    seconds = with_range(predicted.compress_seconds, predicted.compress_seconds_range, show_seconds)
    say("Predicted for the whole corpus:")
    ratio = predicted.speedup
    speedup = f"{ratio:.1f} times" if ratio else "the sources cannot be read"
    table(
        [
            ("Size", f"{show_bytes(result.source_bytes)} -> {size}"),
            ("Compressing", f"{seconds} on {counted(predicted.cores, 'core')}"),
            ("Speed-up", speedup),
        ]
    )
