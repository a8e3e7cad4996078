"""`compress` and `Clips` on S3 over loopback, with a delay added to each request."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

from measure import VIDPREP, cost_of, print_table, spread, videos_in
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import S3Backend, s3_backends

import vidprep

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from s3_server import Server

BATCH = 32


def start_s3() -> tuple[Server, S3Backend]:
    """Serve S3 on loopback with the empty bucket `videos`, and point the environment at it."""
    server = Server()
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    os.environ.update(server.environment)
    backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
    backend.create_bucket("videos", "us-east-1")
    return server, backend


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


def compressing(folder: Path, delay: float, rounds: int) -> dict[str, object]:
    server, backend = start_s3()
    for video in videos_in(folder):
        backend.put_object("videos", f"raw/{video.name}", video.read_bytes())
    server.delay, costs = delay, []
    for number in range(rounds + 1):  # The first round only warms the server up.
        server.requests.clear()
        costs.append(
            cost_of([*VIDPREP, "compress", "s3://videos/raw", "-o", f"s3://videos/{number}"])
        )
    cores = len(os.sched_getaffinity(0))
    return {
        "Cores busy, %": spread((100 * c.cpu / c.wall / cores for c in costs[1:]), 0),
        "Wall seconds": spread((cost.wall for cost in costs[1:]), 1),
        "CPU seconds": spread((cost.cpu for cost in costs[1:]), 1),
        "Requests": len(server.requests),
    }


def loading(folder: Path, delay: float, rounds: int) -> dict[str, object]:
    server, backend = start_s3()
    with tempfile.TemporaryDirectory() as name:
        (src := Path(name, "src")).mkdir()
        for copy in range(-(-BATCH // len(videos_in(folder)))):  # A request for each item.
            (src / str(copy)).symlink_to(folder.resolve())
        out = Path(vidprep.compress(src).out)
        for file in filter(Path.is_file, out.rglob("*")):
            backend.put_object("videos", f"small/{file.relative_to(out)}", file.read_bytes())
        server.delay = delay
        with multiprocessing.get_context("spawn").Pool(1) as worker:
            seconds = worker.apply(batch_seconds, (["s3://videos/small", str(out)], rounds))
    return {
        f"A batch of {BATCH} from S3, ms": spread((1000 * remote for remote, _ in seconds), 0),
        "From a local folder, ms": spread((1000 * local for _, local in seconds), 0),
        "The difference, in round trips": spread(((a - b) / delay for a, b in seconds), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", choices=["compress", "clips"])
    parser.add_argument("--delay", type=float, default=0.08, help="seconds")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    task = compressing if options.task == "compress" else loading
    print_table(["", "Median (range)"], task(options.folder, options.delay, options.rounds).items())


if __name__ == "__main__":
    main()
