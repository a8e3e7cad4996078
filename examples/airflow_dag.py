"""An Airflow 3 DAG: mapped shards, then verify as a gate. Trigger it with `src` and `out`."""

from airflow.sdk import dag, task

import vidprep

SHARDS = 4


@dag(params={"src": "/data/dataset", "out": "/data/dataset_compressed"})
def compress_videos():
    @task(retries=2)
    def compress(shard, params=None):
        result = vidprep.compress(
            params["src"], params["out"], shard=(shard, SHARDS), max_failures="1%"
        )
        if not result.ok:
            raise RuntimeError(f"too many videos failed: {result.failures}")

    @task
    def verify(params=None):
        result = vidprep.verify(params["out"], sample=200)
        if not result.ok:
            raise RuntimeError(
                f"{result.failed} of {result.checked} videos differ from their source"
            )

    compress.expand(shard=list(range(SHARDS))) >> verify()


compress_videos()
