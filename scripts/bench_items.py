"""The CPU of a Clips item with several clips or with sound, and of a plain one against a commit."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench_against import ROOT, checkout
from measure import Cost, alternate, cpu_ratio, ffmpeg, print_table, videos_in

import vidprep

READ = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
import vidprep
clips, count = vidprep.Clips(sys.argv[2], size=224, **json.loads(sys.argv[3])), int(sys.argv[4])
clips[0]
started = time.process_time()
for at in range(count):
    clips[at % len(clips)]
print(time.process_time() - started)
"""
DENSE = {"sampler": "clip:16x4", "crop": "random-resized"}


def reading(tree: Path, out: Path, count: int, **settings: object) -> Cost:
    command = [sys.executable, "-c", READ, tree, out, json.dumps(settings), str(count)]
    return Cost(float(subprocess.check_output(command)), 0, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        other = checkout(options.commit, scratch / "other")
        src, sparse, dense, long = (scratch / each for each in ("src", "sparse", "dense", "long"))
        src.mkdir()
        noise = ["-f", "lavfi", "-i", "anoisesrc=c=pink:r=44100", "-map", "0:v:0", "-map", "1:a"]
        for at, video in enumerate(videos_in(options.folder)):
            ffmpeg(
                "-i",
                video,
                *noise,
                "-ac",
                2,
                "-preset",
                "ultrafast",
                "-shortest",
                src / f"{at}.mp4",
            )
        vidprep.compress(src, sparse)
        vidprep.compress(src, dense, profile="action", keep_audio=True)
        ffmpeg(
            "-stream_loop", -1, "-i", dense / "0.mp4", "-t", 1200, "-c", "copy", src / "long.mp4"
        )
        vidprep.compress(src / "long.mp4", long, profile="action", keep_audio=True)
        own = partial(reading, ROOT)
        cases = {
            "`num_clips=4`, over four items": (
                partial(own, dense, 24, num_clips=4, **DENSE),
                partial(own, dense, 96, **DENSE),
            ),
            "A dense clip with sound, over one without": (
                partial(own, dense, 96, audio=16000, **DENSE),
                partial(own, dense, 96, **DENSE),
            ),
            "The same in a video of 20 minutes": (
                partial(own, long, 48, audio=16000, **DENSE),
                partial(own, long, 48, **DENSE),
            ),
            f"A default item, over {options.commit}": (
                partial(own, sparse, 480),
                partial(reading, other, sparse, 480),
            ),
        }
        rows = [
            [
                case,
                cpu_ratio(*alternate(dict(zip("ab", pair, strict=True)), options.rounds).values()),
            ]
            for case, pair in cases.items()
        ]
    print_table(["", "CPU"], rows)


if __name__ == "__main__":
    main()
