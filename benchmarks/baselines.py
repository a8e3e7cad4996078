"""What people run today, one ffmpeg for each core: baselines.py BEFORE AFTER OUT VIDEO...

BEFORE and AFTER are ffmpeg's arguments before and after its input. This file imports nothing of
vidprep's, so that the baselines pay for none of it.
"""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(before: str, after: str, out: str, *videos: str) -> None:
    def convert(video: str) -> None:
        arguments = [*shlex.split(before), "-i", video, *shlex.split(after)]
        target = f"{out}/{Path(video).stem}.mp4"
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments, target], check=True)

    os.makedirs(out, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(convert, videos))


if __name__ == "__main__":
    main(*sys.argv[1:])
