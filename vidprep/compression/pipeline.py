"""This is `compress`: find the videos, skip what is done, encode, publish and record the rest."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from fractions import Fraction
from typing import Never

from vidprep.checks import check_callback
from vidprep.compression.bulk_change import check_most_sources_are_unchanged
from vidprep.compression.clips import Captions
from vidprep.compression.dispatch import Dispatcher
from vidprep.compression.job import Run
from vidprep.compression.launch import checked_engine, open_executor
from vidprep.compression.naming import default_output_root
from vidprep.compression.options import SETTINGS, read_list, settle_recipe, split_settings
from vidprep.compression.output_check import check_apart, check_output, check_root_is_there
from vidprep.compression.recorder import Recorder
from vidprep.compression.result import CompressResult, Summary
from vidprep.compression.resume import RemainingWork, open_resume
from vidprep.compression.selection import Selection
from vidprep.compression.stale_lists import CopiedLists
from vidprep.compression.task import WORKER_MODULE
from vidprep.errors import UsageError
from vidprep.lists.reading import Listed
from vidprep.lists.selection import Selected, VideoList
from vidprep.manifest.failed_redos import FailedRedos
from vidprep.manifest.header import read_header
from vidprep.progress import Progress
from vidprep.sources.fetching import Fetcher
from vidprep.sources.root import open_source
from vidprep.sources.source import Problem, Source
from vidprep.sources.vanished import VanishedCheck
from vidprep.storage.locations import Location, open_store
from vidprep.storage.run_id import new_run_id
from vidprep.storage.scratch_database import scratch_database
from vidprep.workers.executor import Executor


def compress(
    src: Location,
    out: Location | None = None,
    *,
    profile: Location | None = None,
    size: int | str | None = None,
    max_pixels: int | None = None,
    multiple: int | None = None,
    crop: bool | None = None,
    fps: float | Fraction | str | None = None,
    min_frames: int | None = None,
    max_frames: int | None = None,
    gop: int | None = None,
    crf: float | None = None,
    preset: str | None = None,
    fast_decode: bool | None = None,
    keep_audio: bool | None = None,
    keep_names: bool | None = None,
    square_pixels: bool | None = None,
    deinterlace: bool | None = None,
    tonemap: bool | None = None,
    vf: str | None = None,
    clock: str | None = None,
    snap: float | None = None,
    codec: str | None = None,
    tune_for: str | None = None,
    qscale: int | None = None,
    min_pixels: int | None = None,
    total_pixels: int | None = None,
    spacing: str | None = None,
    frame_multiple: int | None = None,
    keep_duration: bool | None = None,
    shape: str | None = None,
    fit: str | None = None,
    clip_frames: int | None = None,
    engine: str = "libav",
    ffmpeg: Location | None = None,
    hwaccel: str | None = None,
    list: Listed | None = None,
    column: str | None = None,
    start_column: str | None = None,
    end_column: str | None = None,
    segments_column: str | None = None,
    strip_prefix: str | None = None,
    chunk: int | None = None,
    exclude: str | Sequence[str] = (),
    keep_archives: bool = False,
    copy_other: bool = False,
    jobs: int | None = None,
    shard: str | tuple[int, int] | None = None,
    scheduler: object = None,
    max_memory: int | str | None = None,
    stall_timeout: float = 120,
    max_failures: int | str = 0,
    strict: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **misspelled: Never,
) -> CompressResult:
    """Re-encode a corpus so that it reads fast. Call it again to resume.

    The arguments from `size` to `clip_frames` are the recipe. None leaves the profile's value.
    A call with no profile, none of those and no `overwrite` continues with the recipe of `out`.

    Args:
        src: A folder, an archive, an LMDB, one video, or a URL.
        out: The folder or URL to write to. The default is `src` with "_compressed" after it.
        profile: "clip4clip" (the default), "compact", "faithful", "fastest", "action", "vlm",
            "qwen2.5-vl", "qwen3-vl", "generation", one revision such as "clip4clip@1", or the path
            of a TOML file. A bare name means the revision that `out` was made with, or the newest.
        size: The short side in pixels, or "source" for no scaling.
        max_pixels: The largest width times height, in place of `size`.
        multiple: Both sides become multiples of this.
        crop: Whether to keep only the centre square.
        fps: A frame rate such as 3 or "30000/1001", or "source" to keep every frame, or "even"
            to keep every frame and time them evenly.
        min_frames: A short video's rate is raised to give this many frames.
        max_frames: A long video's rate is lowered to give this many frames.
        gop: The number of frames from one keyframe to the next.
        crf: x264's constant rate factor, from 1 (the best quality) to 51.
        preset: "auto", or an x264 preset from "ultrafast" to "veryslow".
        fast_decode: Whether to write larger files that decode faster.
        keep_audio: Whether to keep the sound, as AAC.
        keep_names: Whether to keep extensions such as .avi. The content is MP4 all the same.
        square_pixels: Whether to correct pixels that are not square.
        deinterlace: Whether to deinterlace frames that are flagged as interlaced.
        tonemap: Whether to map HDR to SDR. It needs the "ffmpeg" engine.
        vf: Extra ffmpeg filters. They need the "ffmpeg" engine.
        clock: A list's times count from the first frame ("video"), or from the container's start
            as players do ("player").
        snap: An output frame may be a source keyframe up to this many seconds from its moment.
        codec: "h264", or "mjpeg" for Motion JPEG, which is larger and reads faster.
        tune_for: x264 spends its bits on what a "model" notices, or on "psnr".
        qscale: Motion JPEG's quantiser, from 1 (the best quality) to 31.
        min_pixels: A picture with a smaller width times height is enlarged.
        total_pixels: The largest number of pixels in all frames of an output together.
        spacing: Frames lie at a fixed "rate", or are spread from "first-to-last".
        frame_multiple: With "first-to-last", the frame count is a multiple of this.
        keep_duration: With "first-to-last", whether the output lasts as long as its source.
        shape: An exact size in place of `size`. Of several, as in "832x480,480x832", each video
            gets the nearest in aspect.
        fit: A picture is cropped to "cover" its shape, or gets black bars with "pad".
        clip_frames: Each video or segment is cut into clips of exactly this many frames.
        engine: "libav" is built in, and "ffmpeg" runs an ffmpeg binary.
        ffmpeg: That binary. The default is the one on PATH.
        hwaccel: A hardware decoder, such as "cuda". It needs the "ffmpeg" engine.
        list: A list or annotation file, or names or rows in memory. Only its videos are taken.
        column: The list's field that names the video, or a template such as "{id}_{start:06d}".
        start_column: The list's field with each segment's start, in seconds or as HH:MM:SS.mmm.
        end_column: The list's field with each segment's end.
        segments_column: The list's field that holds [start, end] pairs, in place of those two.
        strip_prefix: The folder at the start of the listed paths that stands for `src`.
        exclude: Files that match one of these globs count as other files, and not as videos.
        keep_archives: Whether each tar becomes a tar of the same name, with its other members.
        chunk: Each video is split into chunks of this many seconds.
        copy_other: Whether to copy the files that are not videos, such as captions.
        jobs: The number of workers. The default is the cores that this process may use.
        shard: The share of the corpus to do: "I/N", the pair (I, N), or "auto" in a Slurm array.
        scheduler: The address of a Dask scheduler, or a Dask Client, to run on.
        max_memory: Bytes, or a size such as "8GiB". The default is 80% of the usable memory.
        stall_timeout: A video fails after this many seconds without progress.
        max_failures: A count, or a percentage such as "1%", beyond which `result.ok` is False.
        strict: Whether to decode every frame, and fail a video that is damaged.
        overwrite: Whether OUT may hold another recipe, another dataset or foreign files, and
            whether a source that turns out bad or cut off loses its earlier output.
        dry_run: Whether only to count what would be done.
        progress: A function that is called now and then with a Progress.
        misspelled: Any other keyword raises a UsageError that names the nearest valid one.

    Raises:
        UsageError: A setting is wrong. Nothing has been done.
        StorageError: The storage is full, read-only or unreachable. A bad video never raises:
            it becomes a failed record, and the run goes on.
    """
    settings = {name: value for name, value in locals().items() if name in SETTINGS}
    started = time.monotonic()
    check_callback("progress", progress)
    check_root_is_there(src, out)
    source = open_source(src)
    target = default_output_root(source) if out is None else open_store(out)
    check_apart(source, target)
    flags, options = split_settings(settings | misspelled)
    videos, options = read_list(list, options, source.whole.root)
    stored = read_header(target)
    recipe, options, profile = settle_recipe(profile, flags, options, target, stored)
    if options.keep_archives and scheduler is not None and target.local_path("") is None:
        raise UsageError("under Dask, --keep-archives needs OUT on a shared disk; or use --shard")
    run_id = new_run_id()
    with open_executor(options, scheduler, run_id, WORKER_MODULE, source.whole, target) as executor:
        if stored is None and target.local_path("") is None and not options.dry_run:
            executor.warm_up()  # The workers start while we wait for the first answers.
        tried_engine = checked_engine(options, recipe, executor)
        run = Run(run_id, source, target, recipe, options, tried_engine, profile)
        return _carry_out(run, videos, executor, Summary(run, progress, started))


def _carry_out(
    run: Run, videos: VideoList | None, executor: Executor, summary: Summary
) -> CompressResult:
    with (
        closing(Fetcher(run.source, run.id)) as fetcher,
        scratch_database() as database,
        Recorder(run, check_output(run, fetcher), summary) as recorder,
        open_resume(run) as resume,
        Dispatcher(run, executor, fetcher, recorder, summary) as dispatcher,
    ):
        check_most_sources_are_unchanged(run, fetcher, resume.index)
        recorder.failed_redos = FailedRedos(resume.index.failed_redos())
        captions = Captions(database) if run.layout.has_clips and run.options.copy_other else None
        selection = Selection(fetcher, run.out, run.options, videos, captions)
        copied_lists = CopiedLists(run)

        def end_archive(archive: Source) -> None:
            if run.options.keep_archives and not run.options.dry_run:
                recorder.open()
                recorder.settle(archive.name)
                recorder.archives.end(archive, resume.earlier_archive(archive.name))

        def start(item: Source | Problem, work: RemainingWork) -> None:
            if not work.job:
                recorder.settle(item.name)
            recorder.archives.add_found(item, work.outcome, has_job=bool(work.job))
            if work.job:
                dispatcher.submit(work.job)  # Encode and publish, in a worker: see work.py.
            dispatcher.record_finished_jobs()  # Record.

        selection.on_archive_end(end_archive)
        if captions:
            recorder.on_records = resume.index.add
        for found in selection.find(resume.mark_seen):  # Find.
            start(found.item, resume.remaining_work(found))  # Skip what is done.
            copied_lists.offer(found.item)
        recorder.add(resume.resolved_failures(selection.shard, selection.list_names))
        vanished = VanishedCheck(fetcher, whole_tars=run.options.keep_archives)
        summary.vanished = resume.count_vanished(vanished, selection.shard)
        for name in filter(vanished.is_gone, recorder.failed_redos.unsettled):
            recorder.settle(name)
        recorder.add_video_count(*selection.video_count())  # For `status`.
        dispatcher.record_remaining_jobs()
        for caption, names in captions.copies(resume.index) if captions else ():
            if names:
                start(caption, resume.remaining_copies(caption, names))
            else:
                start(caption, resume.remaining_work(Selected(caption)))
                copied_lists.offer(caption)
        dispatcher.record_remaining_jobs()
    return summary.result(selection.other_files, copied_lists.stale())
