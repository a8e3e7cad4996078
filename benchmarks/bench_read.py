"""CPU ms to open a clip and fetch uniform:8, for the usual profiles and every reader."""

import argparse
import statistics
import tempfile
from pathlib import Path

from bench_compress import clip4clip_recipe
from measure import cost_of, ffmpeg, print_table, spread, videos_in

import vidprep
from vidprep.benchmark.timing import Reading, match_by_time, time_reading
from vidprep.profiles import DEFAULT_PROFILE
from vidprep.readers.libraries import READERS, load_reader
from vidprep.readers.samplers import parse_sampler
from vidprep.workers.child import Child

SOURCES, THEIRS = "The sources", "CLIP4Clip's recipe"
PROFILES = ("compact", "faithful", "fastest", "action", "vlm")
SAMPLER = parse_sampler("uniform:8")


def two_minute_videos(folder: Path, target: Path) -> Path:
    """A few of the clips, looped and encoded afresh as one stream with x264's usual GOP."""
    target.mkdir()
    for video in videos_in(folder)[::6]:
        settings = "-t 120 -an -c:v libx264 -preset veryfast -pix_fmt yuv420p".split()  # noqa: SIM905
        ffmpeg("-stream_loop", -1, "-i", video, *settings, target / f"{video.stem}.mp4")
    return target


def readings(sources: list[Path], outs: dict[str, Path]) -> list[dict[str, tuple]]:
    """For each video and side: its path, its frames, and the size to deliver if not its own."""
    found = []
    for source in sources:
        sides = {}
        for name, out in outs.items():
            output = str(out / f"{source.stem}.mp4")
            frames, fps, size = match_by_time(str(source), output)
            picks = SAMPLER.pick(frames, fps, "")
            sides[name] = output, picks.after, None
            if name == DEFAULT_PROFILE:
                sides[SOURCES] = str(source), picks.before, size
        found.append(sides)
    return found


def time_reader(reader: str, videos: list[dict[str, tuple]], rounds: int) -> dict[str, list[float]]:
    """Each side's mean for each round. The first round only warms up."""
    means: dict[str, list[float]] = {side: [] for side in videos[0]}
    with Child() as child:
        load_reader(child.call, reader)
        for number in range(rounds + 1):
            for side in list(means)[:: -1 if number % 2 else 1]:
                each = [
                    Reading(reader, *video[side]) for video in (videos if number else videos[:2])
                ]
                timings = [child.call(time_reading, reading, timeout=120) for reading in each]
                means[side].append(1000 * statistics.fmean(timing.cpu for timing in timings))
    return {side: values[1:] for side, values in means.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with no subfolders")
    parser.add_argument("--two-minute", action="store_true", help="loop a few of the clips")
    parser.add_argument("--reader", action="append", choices=READERS)
    parser.add_argument("--profile", action="append", help="besides the default; it must not cut")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, folder = Path(name), options.folder
        folder = two_minute_videos(folder, scratch / "long") if options.two_minute else folder
        outs = {THEIRS: scratch / "theirs"}
        cost_of(clip4clip_recipe(folder, outs[THEIRS]))
        for profile in dict.fromkeys([DEFAULT_PROFILE, *(options.profile or PROFILES)]):
            outs[profile] = scratch / f"{len(outs)}"
            vidprep.compress(folder, outs[profile], profile=profile)
        videos = readings(videos_in(folder), outs)
        times = {
            reader: time_reader(reader, videos, options.rounds)
            for reader in options.reader or READERS
        }
        rows = []
        for side, out in {SOURCES: folder, **outs}.items():
            size, whole = (sum(path.stat().st_size for path in videos_in(f)) for f in (out, folder))
            psnr = "" if side == SOURCES else f"{vidprep.verify(out, source=folder).psnr:.1f}"
            cpu = [f"{statistics.median(sides[side]):.1f}" for sides in times.values()]
            rows.append([side, f"{size / whole:.1%}", psnr, *cpu])
    print_table([f"{len(videos)} videos", "Bytes", "Luma dB", *times], rows)

    def over_default(sides: dict[str, list[float]], side: str) -> str:
        return spread((a / b for a, b in zip(sides[side], sides[DEFAULT_PROFILE], strict=True)), 1)

    print_table(
        ["CPU over the default profile's", *times],
        (
            [side, *(over_default(sides, side) for sides in times.values())]
            for side in (SOURCES, THEIRS)
        ),
    )


if __name__ == "__main__":
    main()
