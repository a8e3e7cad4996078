"""This is the `vidprep tune` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import flags
from vidprep.cli.flags import flag
from vidprep.cli.terminal import say, show, suggest, table
from vidprep.units import counted, show_bytes, show_seconds

if TYPE_CHECKING:
    from vidprep.tuning.search import Tuned

_HEADER = (
    "",
    "gop",
    "crf",
    "preset",
    "fast_decode",
    "CPU ms/clip",
    "size",
    "mean dB",
    "worst dB",
    "",
)


def command(
    src: flags.Src,
    out: Annotated[
        str | None, flag("Write the pick as a profile.", "FILE.toml", "--out", "-o")
    ] = None,
    profile: flags.Profile = "clip4clip",
    size: flags.Size = None,
    crop: flags.Crop = None,
    fps: flags.Fps = None,
    reader: flags.Reader = None,
    sampler: Annotated[str, flag(f"{flags.SAMPLER_FORMS}.", "SPEC")] = "uniform:8",
    min_psnr: Annotated[
        float | None,
        flag("The floor for each video's mean luma PSNR. Default: the profile's own.", "DB"),
    ] = None,
    max_size: Annotated[
        str | None, flag("A share of the source, such as 20%, or a size.", "N%|SIZE")
    ] = None,
    sample: Annotated[int, flag("Try it on this many videos.", "N")] = 24,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    overwrite: flags.ReplaceFile = False,
    as_json: flags.Json = False,
) -> None:
    """Find the fastest recipe for your loader.

    It tries GOP, CRF and encoder settings on a sample, and leaves size and frame rate as they are.
    If nothing meets the limits, it shows the nearest, writes no profile and exits 1.

    \b
    Examples:
      vidprep tune dataset/ --min-psnr 38 -o mine.toml
      vidprep tune kinetics/ --profile action --sampler clip:16x4 --max-size 30% -o k400.toml
    """
    from vidprep.recipe import load_recipe
    from vidprep.tuning.search import tune

    result = tune(
        src,
        load_recipe(profile, size=size, crop=crop, fps=fps),
        file=out,
        reader=reader,
        sampler=sampler,
        min_psnr=min_psnr,
        max_size=max_size,
        sample=sample,
        seed=seed,
        jobs=jobs,
        overwrite=overwrite,
    )
    show(result, _describe, as_json=as_json)
    if result.ok and out and not as_json:
        suggest("compress", src, "--profile", out)
    raise typer.Exit(0 if result.ok else 1)


def _describe(result: "Tuned") -> None:
    say(
        f"{result.reader}, {result.sampler}, on {result.sampled:,} of "
        f"{counted(result.videos, 'video')}; each must reach {result.min_psnr:.1f} dB"
    )
    rows: list[tuple[object, ...]] = [_HEADER]
    for each in result.candidates:
        mark = "" if each != result.pick else "pick" if result.ok else "nearest"
        remarks = ["the profile"] * each.is_start + ["estimated"] * each.is_estimate + each.misses
        rows.append(
            (
                mark,
                each.gop,
                f"{each.crf:g}",
                each.preset,
                str(each.fast_decode).lower(),
                f"{each.cpu_ms_per_clip:.1f}",
                f"{each.bytes / result.source_bytes:.1%}",
                f"{each.psnr:.1f}",
                f"{each.worst_psnr:.1f}",
                ", ".join(remarks),
            )
        )
    table(rows, "lrrllrrrr")
    if not result.ok:
        say(f"Nothing meets the limits. The nearest is {' and '.join(result.pick.misses)}.")
    future = result.predicted
    say("Predicted for the whole corpus:")
    table(
        [
            ("Size", f"{show_bytes(result.source_bytes)} -> {show_bytes(future.bytes)}"),
            (
                "Compressing",
                f"{show_seconds(future.compress_seconds)} on {counted(future.cores, 'core')}",
            ),
            (
                "Speed-up",
                f"{future.speedup:.1f} times" if future.speedup else "the sources cannot be read",
            ),
        ]
    )
