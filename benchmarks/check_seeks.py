"""Count each reader's wrong seeks in the sources and in their outputs. No output may have more."""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import print_table

import vidprep
from vidprep.readers.backends import BACKENDS, approximate_torchcodec
from vidprep.verification.seeks import wrong_seeks
from vidprep.workers.child import Child

READERS = {name: BACKENDS[name] for name in ("decord", "opencv", "torchcodec")}
READERS["torchcodec, approximate"] = approximate_torchcodec
SEEKS = 12


def count_wrong(path: str, reader: str, indices: list[int]) -> int:
    return len(wrong_seeks(path, READERS[reader], indices))


def main() -> None:
    from check_seeks import count_wrong  # By a name that the child process can import.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fps", default="source")
    parser.add_argument("--profile", default="action")
    options = parser.parse_args()
    rows, worse = [], []
    with tempfile.TemporaryDirectory() as out:
        vidprep.compress(options.folder, out, profile=options.profile, fps=options.fps)
        records = [record for record in vidprep.Manifest(out) if record.after]
        for reader in READERS:
            totals = [0, 0]
            with Child() as child:
                for record in records:
                    count = record.after.frames
                    indices = sorted({(2 * n + 1) * count // (2 * SEEKS) for n in range(SEEKS)})
                    wrong = []
                    for path in (f"{options.folder}/{record.source}", f"{out}/{record.output}"):
                        try:
                            wrong.append(
                                child.call(count_wrong, path, reader, indices[::-1], timeout=60)
                            )
                        except vidprep.VideoError:  # It cannot open the file at all.
                            child.close()
                            wrong.append(len(indices))
                    totals = [total + own for total, own in zip(totals, wrong, strict=True)]
                    if wrong[1] > wrong[0]:
                        worse.append(f"{reader}: {record.source}: {wrong[0]} -> {wrong[1]}")
            rows.append([reader, *totals])
    print_table([f"Wrong seeks in {len(records)} videos", "Sources", "Outputs"], rows)
    sys.exit("\n".join(["More wrong seeks than in the source:", *worse]) if worse else 0)


if __name__ == "__main__":
    main()
