"""What it costs `Clips` to open a long list, against another commit, and how that grows."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec
from measure import (
    ROOT,
    Cost,
    alternate,
    checkout,
    cost_of,
    cpu_ratio,
    ffmpeg,
    print_table,
    scaled,
    spread,
)

import vidprep

OPEN = """
import json, sys
sys.path.insert(0, sys.argv[1])
import vidprep
clips = vidprep.Clips(sys.argv[2], list=sys.argv[3], **json.loads(sys.argv[4]))
assert len(clips) == int(sys.argv[5])
"""
TIMES = {"start_column": "start", "end_column": "end"}


def stand_in(
    out: Path, clip: Path, changes: Iterable[dict[str, object]], **settings: object
) -> None:
    """Write a manifest of one real record with each of these changes. `Clips` opens no video."""
    vidprep.compress(clip, out, **settings)
    (record,) = vidprep.Manifest(out)
    for journal in out.glob(".vidprep-*"):
        journal.unlink()
    with open(out / "manifest.jsonl", "wb") as manifest:
        for change in changes:
            manifest.write(msgspec.json.encode(msgspec.structs.replace(record, **change)) + b"\n")


def opening(tree: Path, out: Path, file: Path, items: int, **settings: str) -> Cost:
    return cost_of([sys.executable, "-c", OPEN, tree, out, file, json.dumps(settings), items])


def long_lists(scratch: Path, clip: Path, other: Path, count: int, rounds: int) -> None:
    names = [f"{number // 1000:05d}/v{number:08d}" for number in range(count)]
    files = ({"source": f"{name}.mp4", "output": f"{name}.mp4"} for name in names)
    stand_in(out := scratch / "whole", clip, files)
    lines = {
        "paths.txt": (f"{name}.mp4 {at % 400}\n" for at, name in enumerate(names)),
        "ids.csv": (f"k{at},{name[6:]},a caption {at}\n" for at, name in enumerate(names)),
        "rows.jsonl": (f'{{"video": "{name}.mp4", "label": 7}}\n' for name in names),
    }
    rows = []
    for name, own in lines.items():
        (file := scratch / name).write_text(
            "key,video_id,sentence\n" * (name == "ids.csv") + "".join(own)
        )
        trees = {"this": ROOT, "other": other}
        costs = alternate(
            {n: partial(opening, t, out, file, count) for n, t in trees.items()}, rounds
        )
        this, that = costs.values()
        memory = spread(a.peak_mb / b.peak_mb for a, b in zip(this, that, strict=True))
        seconds, megabytes = spread((c.cpu for c in this), 0), f"{this[0].peak_mb:.0f}"
        rows.append([name, seconds, megabytes, cpu_ratio(this, that), memory])
    print_table([f"{count:,} rows", "CPU s", "Peak MB", "CPU over the other's", "Memory"], rows)


def many_segments(scratch: Path, clip: Path, rounds: int) -> None:
    contenders = {}
    for count in (scaled(20_000), scaled(2000)):
        spans = [(at / 2500, at / 2500 + 1) for at in range(0, 5 * count, 5)]
        spans = [(round(start, 3), round(end, 3)) for start, end in spans]
        cuts = (
            {"span": span, "output": f"clip.mp4/{span[0] * 1000:.0f}-{span[1] * 1000:.0f}.mp4"}
            for span in spans
        )
        first = [{"video": "clip.mp4", "start": 0, "end": 1}]
        stand_in(out := scratch / f"cut{count}", clip, cuts, list=first, **TIMES)
        text = "video,start,end\n" + "".join(f"clip.mp4,{start},{end}\n" for start, end in spans)
        (file := scratch / f"{count}.csv").write_text(text)
        contenders[str(count)] = partial(opening, ROOT, out, file, count, **TIMES)
    many, few = alternate(contenders, rounds).values()
    print(f"20,000 segments of one video, over 2,000: {cpu_ratio(many, few)} times the CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        clip = scratch / "clip.mp4"
        ffmpeg("-f", "lavfi", "-i", "testsrc=64x48:3:45", "-pix_fmt", "yuv420p", clip)
        other = checkout(options.commit, scratch / "other")
        long_lists(scratch, clip, other, options.rows, options.rounds)
        many_segments(scratch, clip, options.rounds)


if __name__ == "__main__":
    main()
