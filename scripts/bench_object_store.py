"""How busy the cores stay from bucket to bucket, with a delay added to each request."""

import argparse
import os
import sys
import threading
from pathlib import Path

from measure import VIDPREP, cost_of, print_table, spread, videos_in
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import S3Backend, s3_backends

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from s3_server import Server


def start_s3() -> tuple[Server, S3Backend]:
    """Serve S3 on loopback with the empty bucket `videos`, and point the environment at it."""
    server = Server()
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    os.environ.update(server.environment)
    backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
    backend.create_bucket("videos", "us-east-1")
    return server, backend


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--delay", type=float, default=0.08, help="seconds")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    server, backend = start_s3()
    for video in videos_in(options.folder):
        backend.put_object("videos", f"raw/{video.name}", video.read_bytes())
    server.delay, costs = options.delay, []
    for number in range(options.rounds + 1):  # The first round only warms the server up.
        server.requests.clear()
        costs.append(
            cost_of([*VIDPREP, "compress", "s3://videos/raw", "-o", f"s3://videos/{number}"])
        )
    cores = len(os.sched_getaffinity(0))
    rows = {
        "Cores busy, %": spread((100 * c.cpu / c.wall / cores for c in costs[1:]), 0),
        "Wall seconds": spread((cost.wall for cost in costs[1:]), 1),
        "CPU seconds": spread((cost.cpu for cost in costs[1:]), 1),
        "Requests": len(server.requests),
    }
    print_table(["", "Median (range)"], rows.items())


if __name__ == "__main__":
    main()
