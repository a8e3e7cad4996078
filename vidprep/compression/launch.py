"""The choice of a run's executor (local pool or Dask) and engine (libav or ffmpeg)."""

from functools import partial
from typing import TYPE_CHECKING, Any

from vidprep import extras
from vidprep.compression.options import Options
from vidprep.recipe import Recipe
from vidprep.storage.store import Store
from vidprep.text import parse_bytes
from vidprep.workers.executor import Executor
from vidprep.workers.limits import usable_cores, usable_memory
from vidprep.workers.pool import Pool

if TYPE_CHECKING:
    from vidprep.media.engine import Engine


def open_executor(
    options: Options, scheduler: Any, run_id: str, module: str, *stores: Store
) -> Executor:
    """Open the local pool, or the Dask cluster that `scheduler` names.

    The workers import `module`, and will read from or write to these `stores`.
    """
    memory = None if options.max_memory is None else parse_bytes(options.max_memory, "max_memory")
    if scheduler is None or options.dry_run:
        cores, memory = options.jobs or usable_cores(), memory or int(usable_memory() * 0.8)
        is_remote = not all(store.is_local for store in stores)
        uses_s3 = any(store.root.startswith("s3") for store in stores) and extras.installed("s3fs")
        modules = [module, "s3fs"] if uses_s3 else [module]
        return Pool(cores, *modules, memory=memory, transfers=is_remote)
    from vidprep.workers.cluster import Cluster

    return Cluster(scheduler, module, memory=memory, run_id=run_id)


def checked_engine(options: Options, recipe: Recipe, executor: Executor) -> "Engine | None":
    """Return the ffmpeg engine after trying it where the jobs will run, or None for libav."""
    if options.engine == "libav":
        return None
    from vidprep.media.ffmpeg_binary import find_binary
    from vidprep.media.ffmpeg_engine import FfmpegEngine

    trial = partial(
        find_binary, options.ffmpeg, vf=recipe.vf, tonemap=recipe.tonemap, hwaccel=options.hwaccel
    )
    return FfmpegEngine(executor.call(trial), options.hwaccel)
