"""`tune`, which finds the encoding that a loader reads fastest, and writes a profile."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from vidprep.corpus.result_file import ResultFile
from vidprep.errors import UsageError, logger
from vidprep.lists.entries import VideoList, videos_in
from vidprep.lists.listing import Column, Listed, StartColumn, listing_from
from vidprep.profiles import DEFAULT_PROFILE, load_recipe
from vidprep.readers.libraries import check_reader, default_reader
from vidprep.readers.samplers import DEFAULT_SAMPLER, parse_sampler
from vidprep.recipe import for_its_codec
from vidprep.settings import at_least, check_seed
from vidprep.sources.fetching import Fetcher
from vidprep.sources.source import open_source
from vidprep.storage.locations import Location, open_store
from vidprep.text import counted, parse_bytes
from vidprep.tuning.search import Candidate, Limits, Predicted, Search
from vidprep.tuning.trials import CorpusSample, TrialRunner
from vidprep.verification.model import Model, choose_model
from vidprep.verification.verify import check_min_psnr
from vidprep.workers.limits import usable_cores
from vidprep.workers.pool import Pool

_MARK = "# From vidprep tune"


@dataclass(frozen=True, kw_only=True)
class TuneResult:
    """The result of `tune`: the encodings that were tried, and what the best would give."""

    ok: bool
    reader: str
    sampler: str
    min_psnr: float
    min_cosine: float | None
    videos: int
    sampled: int
    source_bytes: int
    candidates: list[Candidate]
    pick: Candidate
    """The best candidate, or the nearest if none meets the limits."""
    predicted: Predicted


def _size_limit(max_size: int | str | None) -> tuple[float, float]:
    """Return the limit as (bytes, share of the source's size), with 0 for a form not given."""
    if max_size is None:
        return 0, 0
    if not (share := re.fullmatch(r"(\d+(?:\.\d+)?)%|(0?\.\d+)", str(max_size).strip())):
        return parse_bytes(max_size, "max_size (or a share such as 20%)"), 0
    if not float(share[1] or share[2]):
        raise UsageError(f"max_size must be above 0, not {max_size!r}")
    return 0, float(share[1]) / 100 if share[1] else float(share[2])


def _profile_file(file: Location, src: Location, overwrite: bool) -> ResultFile:
    def is_profile() -> bool:
        with suppress(UsageError):
            return bool(load_recipe(file))
        return False

    target = ResultFile(file, "a profile", overwrite=overwrite)
    is_from_tune = target.start.startswith(_MARK.encode())
    target.check_replaceable(open_store(src), None, is_ours=is_from_tune, is_same_kind=is_profile)
    return target


def tune(
    src: Location,
    out: Location | None = None,
    *,
    profile: Location | None = None,
    reader: str | None = None,
    sampler: str = DEFAULT_SAMPLER,
    min_psnr: float | None = None,
    embed: str | bool | None = None,
    min_cosine: float | None = None,
    max_size: int | str | None = None,
    sample: int = 24,
    seed: int = 0,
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
    jobs: int | None = None,
    overwrite: bool = False,
    **recipe: Any,
) -> TuneResult:
    """Find the encoding that a loader reads with the least CPU, within limits of quality and size.

    The arguments from `list` to `jobs` are those of `compress`.

    Args:
        src: A folder, an archive, an LMDB, one video, or a URL.
        out: The TOML file to write the pick to, if it meets the limits.
        profile: The profile to start from. Its size and its frames stay as they are.
        reader: The loader's reader, as for `bench`.
        sampler: The frames that the loader reads, as for `bench`.
        min_psnr: The floor for each video's mean luma PSNR. The default is the profile's own.
        embed: An image model with which to compare embeddings too, or True for the default one.
        min_cosine: With `embed`, the floor for the mean cosine of all compared frames.
        max_size: The limit for the whole output: bytes, a size such as "500GB", or "20%".
        sample: The number of videos to try encodings on.
        seed: The seed for choosing the sampled videos.
        overwrite: Whether `out` may replace a file that is not a profile.
        recipe: Any of the recipe's keys, as for `compress`. The search does not vary these keys.
    """
    start = load_recipe(profile or DEFAULT_PROFILE, **recipe)
    if start.holds_frames:
        raise UsageError("outputs for SmolVLM repeat frames, so only their own encoding suits them")
    listing = listing_from(locals())
    check_seed(seed)
    at_least(1, sample=sample, jobs=jobs)
    model = choose_model(embed, min_cosine)
    check_min_psnr(min_psnr)
    reader, picker = check_reader(reader or default_reader()), parse_sampler(sampler)
    max_bytes, share = _size_limit(max_size)
    target = _profile_file(out, src, overwrite) if out else None
    if start.vf or start.tonemap:
        logger.warning(
            "vf and tonemap stay in the profile, but the sample is measured without them"
        )
    plain = for_its_codec(replace(start, vf=None, tonemap=False, preset=start.x264_preset))
    with ExitStack() as stack:
        fetcher = stack.enter_context(Fetcher(open_source(src)))
        videos = VideoList(listing, videos_in(fetcher.root)) if listing else None
        corpus = CorpusSample(fetcher, sample, seed, videos)
        embedder = stack.enter_context(closing(Model(model))) if model else None
        if embedder:
            if embedder.about.frames:
                raise UsageError(f"{model} is a video model, which only verify takes")
            embedder.try_out()
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="vidprep-tune-"))
        pool = stack.enter_context(Pool(jobs or usable_cores(), "vidprep.tuning.decoded_sample"))
        runner = TrialRunner(pool, folder, reader, picker, seed, embedder)
        logger.info("decoding %s", counted(len(corpus.sample), "video"))
        runner.decode(corpus, plain, fetcher, stack)
        fixed = frozenset(key for key, value in recipe.items() if value is not None)
        limits = Limits(min_psnr, min_cosine, max_bytes or share * corpus.bytes or None, fixed)
        search = Search(runner, corpus, plain, limits)
        best = search.run()
        pick, predicted = search.found[best], search.predict(best)
    if target and not pick.misses:
        floors = f"{search.floor:.1f} dB" + (f" and a cosine of {min_cosine}" if min_cosine else "")
        comment = f"{_MARK}, for {reader} with {sampler}, at {floors} or more.\n"
        keys = replace(best, vf=start.vf, tonemap=start.tonemap).as_toml()
        target.write((comment + keys).encode())
    return TuneResult(
        ok=not pick.misses,
        reader=reader,
        sampler=sampler,
        min_psnr=round(search.floor, 2),
        min_cosine=min_cosine,
        videos=corpus.videos,
        sampled=len(runner.clips),
        source_bytes=corpus.bytes,
        candidates=sorted(search.found.values(), key=lambda found: found.cpu_ms_per_clip),
        pick=pick,
        predicted=predicted,
    )
