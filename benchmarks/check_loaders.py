"""Compare what each profile's loader takes from a source with what it takes from the output."""

import argparse
import sys
import tempfile
from pathlib import Path

import vidprep

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from loaders import PATCHES, PROCESSORS, differences, take

RECIPES = {name: {"profile": name} for name in (*PATCHES, *PROCESSORS)}
RECIPES["llava"] = {"num_frames": 8, "spacing": "starts"}


def check(folder: Path, loader: str) -> int:
    """Print each difference, and return the number of videos that have one."""
    compared = faults = 0
    with tempfile.TemporaryDirectory() as out:
        vidprep.compress(folder, out, **RECIPES[loader])
        for record in filter(lambda each: each.after, vidprep.Manifest(out)):
            source, output = f"{folder}/{record.source}", f"{out}/{record.output}"
            try:
                found = differences(source, output, record, loader)
            except Exception:
                try:
                    take(source, loader)
                except Exception as error:  # noqa: BLE001
                    print(f"{loader} cannot read {record.source}: {str(error)[:80]}")
                    continue
                raise
            compared, faults = compared + 1, faults + bool(found)
            for words in found:
                print(f"{loader}: {record.source}: {words}", flush=True)
    print(f"{loader}: {faults} of {compared} videos differ", flush=True)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("loaders", nargs="*", help=f"default: {', '.join(RECIPES)}")
    options = parser.parse_args()
    sys.exit(bool(sum(check(options.folder, loader) for loader in options.loaders or RECIPES)))


if __name__ == "__main__":
    main()
