"""The wait for a batch of Clips from S3 on loopback, with a delay added to each request."""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

from bench_object_store import start_s3
from measure import print_table, spread

import vidprep

BATCH = 32


def batch_seconds(places: list[str], rounds: int) -> list[list[float]]:
    """Return each round's wall time for a batch from each place, after a warm-up."""
    datasets, seconds = [vidprep.Clips(place, size=224) for place in places], []
    for _ in range(rounds + 1):
        seconds.append([])
        for clips in datasets:
            started = time.perf_counter()
            clips.__getitems__(range(BATCH))
            seconds[-1].append(time.perf_counter() - started)
    return seconds[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--delay", type=float, default=0.08, help="seconds")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    server, backend = start_s3()
    with tempfile.TemporaryDirectory() as name:
        (src := Path(name, "src")).mkdir()
        for copy in "ab":  # So that a batch needs a request for each item.
            (src / copy).symlink_to(options.folder.resolve())
        out = Path(vidprep.compress(src).out)
        for file in filter(Path.is_file, out.rglob("*")):
            backend.put_object("videos", f"small/{file.relative_to(out)}", file.read_bytes())
        server.delay = options.delay
        with multiprocessing.get_context("spawn").Pool(1) as worker:
            seconds = worker.apply(batch_seconds, (["s3://videos/small", str(out)], options.rounds))
    rows = {
        "From S3, ms": spread((1000 * remote for remote, _ in seconds), 0),
        "From a local folder, ms": spread((1000 * local for _, local in seconds), 0),
        "The difference, in round trips": spread(((a - b) / options.delay for a, b in seconds), 1),
    }
    print_table([f"A batch of {BATCH}", "Median (range)"], rows.items())


if __name__ == "__main__":
    main()
