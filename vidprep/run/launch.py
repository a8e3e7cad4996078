"""Choosing the executor and the engine for a run."""

from functools import partial
from typing import TYPE_CHECKING, Any

from vidprep.recipe import Recipe
from vidprep.run.executor import Executor
from vidprep.run.limits import usable_cores, usable_memory
from vidprep.run.options import Options
from vidprep.run.pool import Pool
from vidprep.units import parse_bytes

if TYPE_CHECKING:
    from vidprep.media.engine import Engine


def open_executor(options: Options, scheduler: Any) -> Executor:
    """`scheduler` is a Dask scheduler's address or a Client; None runs on this machine."""
    memory = None if options.max_memory is None else parse_bytes(options.max_memory, "max_memory")
    if scheduler is None or options.dry_run:
        return Pool(options.jobs or usable_cores(), memory or int(usable_memory() * 0.8))
    from vidprep.run.cluster import Cluster

    return Cluster(scheduler, memory)


def checked_engine(options: Options, recipe: Recipe, executor: Executor) -> "Engine | None":
    if options.engine == "libav":
        return None
    from vidprep.media.ffmpeg_binary import find_binary
    from vidprep.media.ffmpeg_engine import FfmpegEngine

    name = str(options.ffmpeg) if options.ffmpeg else None
    trial = partial(
        find_binary, name, vf=recipe.vf, tonemap=recipe.tonemap, hwaccel=options.hwaccel
    )
    return FfmpegEngine(executor.call(trial), options.hwaccel)
