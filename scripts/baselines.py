"""What people run today, one ffmpeg per core: baselines.py clip4clip|tuned GOP CRF OUT VIDEO...

It imports nothing of vidprep's, so that the baselines pay for none of it.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Unlike CLIP4Clip's own, it keeps a portrait video's proportions.
SCALE = "scale='if(gt(iw,ih),-2,224)':'if(gt(iw,ih),224,-2)'"
RIGHT_FRAMES = "settb=AVTB,setpts=PTS-STARTPTS-0.0005/TB,fps=3:round=up"


def arguments(name: str, gop: str, crf: str, video: str) -> list[str]:
    if name == "clip4clip":
        return ["-i", video, "-map", "0:v", "-vf", SCALE, "-r", "3"]
    one_thread = ["-threads", "1", "-filter_threads", "1"]
    encoder = f"-c:v libx264 -preset veryfast -tune fastdecode -bf 0 -g {gop} -crf {crf} -threads 1"
    filters = ["-vf", f"{RIGHT_FRAMES},{SCALE}", "-pix_fmt", "yuv420p"]
    return [*one_thread, "-i", video, "-an", *filters, *encoder.split(), "-movflags", "+faststart"]


def main(name: str, gop: str, crf: str, out: str, *videos: str) -> None:
    def convert(video: str) -> None:
        target = f"{out}/{Path(video).stem}.mp4"
        command = [
            "ffmpeg",
            "-nostdin",
            "-v",
            "error",
            "-y",
            *arguments(name, gop, crf, video),
            target,
        ]
        subprocess.run(command, check=True)

    os.makedirs(out, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(convert, videos))


if __name__ == "__main__":
    main(*sys.argv[1:])
