"""Compare what qwen-vl-utils takes from each source with what it takes from its output."""

import argparse
import sys
import tempfile
from pathlib import Path

import vidprep

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from qwen import PATCHES, vision_process


def taken(path: str, patch: int) -> tuple[tuple[int, ...], list[int], float, float]:
    (frames, facts), rate = vision_process().fetch_video({"video": path}, patch, True, True)
    return tuple(frames.shape), list(facts["frames_indices"]), facts["fps"], rate


def differences(source: str, output: str, record: vidprep.Record, profile: str) -> list[str]:
    shape, indices, fps, rate = taken(source, PATCHES[profile])
    own_shape, own_indices, own_fps, own_rate = taken(output, PATCHES[profile])
    shown = record.source_frames or range(record.after.frames)
    lag = max(abs(k / own_fps - n / fps) for k, n in zip(own_indices, indices, strict=False))
    checks = {
        f"{own_shape} is not {shape}": own_shape == shape,
        "it is scaled again": own_shape[2:] == (record.after.height, record.after.width),
        "the frames differ": [shown[k] for k in own_indices] == indices,
        f"times are {lag:.3f} s off": profile != "qwen3-vl" or lag <= 1 / fps,
        f"the rate {own_rate} is not {rate}": profile == "qwen3-vl"
        or abs(own_rate / rate - 1) < 0.01,
    }
    return [words for words, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, faults = parser.parse_args().folder, 0
    for profile in PATCHES:
        with tempfile.TemporaryDirectory() as out:
            done = vidprep.compress(folder, out, profile=profile).compressed
            for record in filter(lambda each: each.after, vidprep.Manifest(out)):
                paths = f"{folder}/{record.source}", f"{out}/{record.output}"
                for words in differences(*paths, record, profile):
                    faults += 1
                    print(f"{profile}: {record.source}: {words}", flush=True)
        print(f"{profile}: {done} videos compared", flush=True)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
