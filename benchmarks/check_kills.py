"""Kill a run at random moments and resume it; it must end exactly as an undisturbed run does."""

import argparse
import hashlib
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import VIDPREP, cost_of, videos_in
from msgspec.structs import replace

import vidprep


def outputs(out: Path) -> dict[str, str]:
    return {
        str(p.relative_to(out)): hashlib.sha256(p.read_bytes()).hexdigest() for p in videos_in(out)
    }


def records(out: Path) -> list[vidprep.Record]:
    if not (out / "vidprep.json").exists():
        return []
    return [replace(record, written=0, cpu_seconds=0) for record in vidprep.Manifest(out)]


def require(condition: bool, fault: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {fault}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, kills, corpora = random.Random(options.seed), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        compress = [*VIDPREP, "compress", str(options.folder), "--max-failures", "100%", "-o"]
        seconds = cost_of([*compress, calm := Path(scratch, "calm")]).wall
        right_outputs, right_records = outputs(calm), records(calm)
        while kills < options.kills:
            out, corpora = Path(scratch, str(corpora)), corpora + 1
            known: list[vidprep.Record] = []
            while True:
                process = subprocess.Popen(
                    [*compress, out], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
                try:
                    process.wait(chance.uniform(0, seconds / 3) if kills < options.kills else None)
                except subprocess.TimeoutExpired:
                    process.kill()
                if process.wait() != -signal.SIGKILL:
                    break
                kills += 1
                now, files = records(out), outputs(out)
                require(files.items() <= right_outputs.items(), "a corrupt output")
                require(all(record in now for record in known), "a lost record")
                require(all(r.output in files for r in now if r.output), "a record with no output")
                known = now
            require(process.returncode == 0, f"a resumed run exited with {process.returncode}")
            require(outputs(out) == right_outputs, "a lost or doubled output")
            lines = (out / "manifest.jsonl").read_bytes().splitlines()
            require(
                records(out) == right_records and len(lines) == len(right_records), "wrong records"
            )
            require(not list(out.glob(".vidprep-tmp-*")), "a temporary file was left")
    print(f"{kills} kills over {corpora} corpora: each ended as the undisturbed run did")


if __name__ == "__main__":
    main()
