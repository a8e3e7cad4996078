"""`compress`: the check of its settings against each other and OUT, and a run's steps."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from typing import Any

from vidprep.compression.dispatch import WORKER_MODULE, Dispatcher
from vidprep.compression.job import Run
from vidprep.compression.kept_archives import pack_tars
from vidprep.compression.launch import checked_engine, open_executor
from vidprep.compression.migration import migration_work
from vidprep.compression.options import OPTIONS, Options, options_from
from vidprep.compression.output_check import check_apart, check_output, check_root_is_there
from vidprep.compression.recorder import Recorder
from vidprep.compression.result import CompressResult, Summary
from vidprep.compression.resume import Resume
from vidprep.compression.same_dataset import check_most_sources_are_unchanged
from vidprep.compression.selection import Selection
from vidprep.compression.side_files import SideFiles
from vidprep.compression.stored import open_stored
from vidprep.corpus.layout import Chunks, choose_layout, stored_layout
from vidprep.corpus.naming import default_output_root
from vidprep.errors import UsageError
from vidprep.lists.entries import VideoList, videos_in
from vidprep.lists.listing import COLUMNS, Column, Listed, StartColumn, listing_from
from vidprep.manifest.header import Header, read_header
from vidprep.profiles import (
    DEFAULT_PROFILE,
    FIRST_RELEASE,
    load_recipe,
    resolve_profile,
    with_given_keys,
)
from vidprep.progress import Progress
from vidprep.recipe import FIXED_RATE, KEYS, Recipe, stored_recipe
from vidprep.settings import check_callback, option
from vidprep.sources.archives import SourceFinder
from vidprep.sources.source import open_source
from vidprep.storage.locations import Location, open_store
from vidprep.storage.own_files import HEADER, new_run_id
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
    b_frames: int | None = None,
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
    num_frames: int | None = None,
    loader: str | None = None,
    engine: str = "libav",
    ffmpeg: Location | None = None,
    hwaccel: str | None = None,
    list: Listed | None = None,
    column: Column | Sequence[Column] | None = None,
    start_column: StartColumn | None = None,
    end_column: Column | None = None,
    segments_column: Column | None = None,
    time_unit: str | None = None,
    frame_rate: float | str | Sequence[float] | None = None,
    one_based: bool = False,
    strip_prefix: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    chunk: int | None = None,
    exclude: str | Sequence[str] = (),
    frame_folders: float | Fraction | str | None = None,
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
) -> CompressResult:
    """Re-encode a corpus so that it reads fast. Call it again to resume.

    The arguments from `size` to `loader` are the recipe. None leaves the profile's value.
    A call with no profile starts from the recipe of `out`, if that exists.

    Raises:
        UsageError: A setting is wrong. Nothing has been done.
        StorageError: The storage is full, read-only or unreachable. A bad video never raises:
            it becomes a failed record, and the run goes on.

    Args:
        src: A folder, an archive, an LMDB, one video, or a URL.
        out: The folder or URL to write to. The default is `src` with "_compressed" after it.
        profile: A profile's name such as "action", one revision such as "action@1", or the path
            of a TOML file. The default is "clip4clip". A bare name means the revision that `out`
            was made with, or the newest.
        list: A list or annotation file, or names or rows in memory. Only its videos are taken.
        scheduler: The address of a Dask scheduler, or a Dask Client, to run on.
        progress: A function that is called now and then with a Progress.
    """
    keywords, started = dict(locals()), time.monotonic()
    check_callback("progress", progress)
    check_root_is_there(src, out)
    source = open_source(src)
    target = default_output_root(source) if out is None else open_store(out)
    check_apart(source, target)
    options, listing = options_from(keywords), listing_from(keywords)
    if stored := read_header(target):
        options = _with_remembered(options, stored)
    source = source.with_frame_folders(options.frame_folders, options.exclude)
    videos = VideoList(listing, videos_in(source, target)) if listing else None
    recipe, options, profile = _settle_recipe(keywords, options, stored, videos)
    _check_together(options, recipe, videos)
    if options.keep_archives and scheduler is not None and not target.is_local:
        raise UsageError(
            f"under Dask, {option('keep_archives')} needs OUT on a shared disk; "
            f"or use {option('shard')}"
        )
    layout = choose_layout(
        recipe,
        has_segments=bool(videos and videos.has_segments),
        chunk=options.chunk,
        keep_archives=options.keep_archives,
    )
    run_id = new_run_id()
    with open_executor(options, scheduler, run_id, WORKER_MODULE, source.whole, target) as executor:
        if stored is None and not target.is_local and not options.dry_run:
            executor.warm_up()  # The workers start while we wait for the object store.
        tried_engine = checked_engine(options, recipe, executor)
        counting = videos.counting if videos else None
        run = Run(run_id, source, target, layout, options, tried_engine, profile, counting)
        return _carry_out(run, videos, executor, Summary(run, progress, started))


compress.__doc__ = (compress.__doc__ or "").rstrip() + "".join(
    f"\n        {name}: {setting.help}" for name, setting in (KEYS | COLUMNS | OPTIONS).items()
)


def _with_remembered(options: Options, stored: Header) -> Options:
    """Fill in the options that were not given from the header of an existing OUT."""
    if options.keep_archives and not stored.keep_archives:
        advice = f"for {option('keep_archives')}, choose another folder"
        raise UsageError(f"the output holds unpacked archives; {advice}")
    return replace(
        options,
        keep_archives=stored.keep_archives,
        exclude=options.exclude or stored.exclude,
        frame_folders=options.frame_folders or stored.frame_folders,
    )


def _settle_recipe(
    keywords: Mapping[str, Any], options: Options, stored: Header | None, videos: VideoList | None
) -> tuple[Recipe, Options, str | None]:
    """Return a run's recipe, options and profile. Without a profile, OUT's recipe is used."""
    keys = {key: keywords[key] for key in KEYS if keywords[key] is not None}
    profile = keywords["profile"]
    if not stored or profile is not None:
        made_with = (stored.profile or FIRST_RELEASE) if stored else None
        resolved = resolve_profile(DEFAULT_PROFILE if profile is None else profile, made_with)
        return load_recipe(resolved, **keys), options, resolved
    try:
        recipe = stored_recipe(stored.recipe)
    except UsageError as error:
        raise UsageError(f"cannot continue with the recipe in {HEADER}: {error}") from None
    layout = stored_layout(stored)
    if not (options.chunk or "clip_frames" in keys or (videos and videos.has_segments)):
        if isinstance(layout, Chunks):
            options = replace(options, chunk=layout.seconds)
        elif layout.has_segments:
            raise UsageError(
                f"the output holds {layout}. To resume it, give its {option('list')} and columns "
                f"again; for whole videos, name a {option('profile')}"
            )
    if recipe.vf or recipe.tonemap:
        options = replace(options, engine="ffmpeg")
    return with_given_keys(recipe, keys), options, stored.profile


def _check_together(options: Options, recipe: Recipe, videos: VideoList | None) -> None:
    """Raise UsageError for settings that are each valid, but contradict each other."""
    for name in ("vf", "tonemap", "hwaccel", "ffmpeg"):
        if options.engine != "ffmpeg" and getattr(recipe if name in KEYS else options, name):
            advice = option("engine", "ffmpeg")
            raise UsageError(f"{option(name)} needs the ffmpeg engine: add {advice}")
    if options.keep_archives and (
        videos or options.chunk or recipe.clip_frames or options.frame_folders
    ):
        raise UsageError(
            f"{option('keep_archives')} keeps samples whole, so it takes no {option('list')}, "
            f"{option('chunk')}, {option('frame_folders')} or clip_frames"
        )
    check_clock(recipe, videos)
    if not options.chunk:
        return
    if recipe.clip_frames or (videos and videos.has_segments):
        other = option("clip_frames" if recipe.clip_frames else "start_column")
        raise UsageError(f"{option('chunk')} and {other} both cut videos; give only one")
    if recipe.rate is None or not recipe.has_fixed_rate:
        raise UsageError(f"{option('chunk')} needs {FIXED_RATE}")
    if (frames := recipe.rate * options.chunk).denominator != 1:
        raise UsageError(
            f"{option('chunk', options.chunk)} at {recipe.fps} fps gives {float(frames):g} frames "
            f"a chunk; choose a rate that gives whole frames, such as {option('fps', 30)}"
        )


def check_clock(recipe: Recipe, videos: VideoList | None) -> None:
    """Raise UsageError if the recipe asks for a player's clock, but no list gives times."""
    if recipe.clock == "player" and not (videos and videos.has_segments):
        clock, advice = option("clock", "player"), option("start_column")
        raise UsageError(f"{clock} is for the times in a list: add {advice}")
    if recipe.clock == "player" and videos and videos.counting:
        raise UsageError(f"{option('clock', 'player')} is for times, and the list counts frames")


def _carry_out(
    run: Run, videos: VideoList | None, executor: Executor, summary: Summary
) -> CompressResult:
    """Compress all of SRC, or the listed `videos`, and return the run's counts."""
    with (
        SourceFinder(run.source, run.id) as finder,
        open_stored(run, check_output(run, finder)) as stored,
        Recorder(run, stored, summary) as recorder,
        closing(Dispatcher(run, executor, finder, recorder)) as dispatcher,
    ):
        check_most_sources_are_unchanged(run, finder, stored.index)
        recorder.add(dispatcher.carry_out(migration_work(run, stored, finder)))
        recorder.updates_index = run.layout.has_clip_captions  # Captions need the clips' names.

        # Side files already in OUT are renewed with their videos, even without `copy_other`.
        has_side_files = run.options.copy_other or stored.has_copies
        selection = Selection(finder, run.out, run.options, videos, with_others=has_side_files)
        side_files = SideFiles(run, stored, videos)
        selection.on_found = stored.index.mark_seen
        selection.on_video = side_files.note_video if has_side_files else None

        found = recorder.opening(selection.find())  # 1. Find.
        work = Resume(run, stored).work(found, videos)  # 2. Plan.
        if has_side_files:
            work = side_files.work(work)
        work = dispatcher.carry_out(work)  # 3. Encode, settle and commit, in a worker: work.py.
        if run.layout.keeps_tars and not run.options.dry_run:
            work = pack_tars(run, stored, work)  # 4. Write each kept tar.
        recorder.add(work)  # 5. Record.
        waiting = side_files.after_videos(selection, recorder.failed_redos)
        recorder.add(dispatcher.carry_out(waiting))  # 6. Copy the side files that have waited.
        recorder.end_search(finder, *selection.video_count())
    return summary.result(selection.discovery.others, side_files.lists.stale())
