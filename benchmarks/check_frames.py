"""Compare many cut and joined videos with a plain decode. The test suite runs the first few."""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import scaled

TESTS = Path(__file__).parent.parent / "tests"
BATCH = scaled(100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="keep the videos in this folder")
    options = parser.parse_args()
    sys.path.insert(0, str(TESTS))
    from differential import find_faults

    cases, faults, seed = 0, 0, options.first_seed
    with tempfile.TemporaryDirectory() as scratch:
        while cases < options.cases:
            count, found = find_faults(range(seed, seed + BATCH), options.keep or Path(scratch))
            cases, faults, seed = cases + count, faults + len(found), seed + BATCH
            print(*found, f"{cases} cases, {faults} faults", sep="\n", flush=True)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
