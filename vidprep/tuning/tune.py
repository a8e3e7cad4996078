"""This is `tune`, which finds the encoding that a loader reads fastest, and writes a profile."""

import logging
import re
import tempfile
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from vidprep.checks import at_least
from vidprep.errors import UsageError
from vidprep.export.result_file import ResultFile
from vidprep.lists.fields import Columns
from vidprep.lists.selection import VideoList
from vidprep.profiles import DEFAULT_PROFILE, load_recipe
from vidprep.readers.registry import check_reader, default_reader
from vidprep.readers.samplers import parse_sampler
from vidprep.recipe import for_its_codec
from vidprep.sources.fetching import Fetcher
from vidprep.sources.root import open_source
from vidprep.storage.locations import Location, open_store
from vidprep.storage.run_id import new_run_id
from vidprep.tuning.corpus_sample import CorpusSample
from vidprep.tuning.search import Candidate, Limits, Predicted, Search
from vidprep.tuning.trials import TrialRunner
from vidprep.units import counted, parse_bytes
from vidprep.verification.embed import Embedder, choose_model
from vidprep.verification.verify import check_min_psnr
from vidprep.workers.limits import usable_cores
from vidprep.workers.pool import Pool

logger = logging.getLogger("vidprep")
_MARK = "# From vidprep tune"


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """Tuned is the result of `tune`."""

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
    """This is the best candidate, or the nearest if none meets the limits."""
    predicted: Predicted


def _size_limit(max_size: str | None) -> tuple[float, float]:
    """Return the limit as bytes and as a share of the source. One of them, or both, are 0."""
    if max_size is None:
        return 0, 0
    if not (share := re.fullmatch(r"(\d+(?:\.\d+)?)%|(0?\.\d+)", max_size.strip())):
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
    is_own = target.start.startswith(_MARK.encode())
    target.check_replaceable(open_store(src), None, is_own=is_own, is_same_kind=is_profile)
    return target


def tune(
    src: Location,
    profile: Location | None,
    settings: dict[str, Any],
    *,
    file: Location | None,
    listed: Location | None,
    columns: Columns,
    reader: str | None,
    sampler: str,
    min_psnr: float | None,
    embed: str | bool | None,
    min_cosine: float | None,
    max_size: str | None,
    sample: int,
    seed: int,
    jobs: int | None,
    overwrite: bool = False,
) -> Tuned:
    """Tune a profile for a corpus. The recipe's keys that `settings` give stay as they are."""
    start = load_recipe(profile or DEFAULT_PROFILE, **settings)
    at_least(1, sample=sample, jobs=jobs)
    model = choose_model(embed, min_cosine)
    columns.check(listed)
    check_min_psnr(min_psnr)
    reader, picker = check_reader(reader or default_reader()), parse_sampler(sampler)
    max_bytes, share = _size_limit(max_size)
    target = _profile_file(file, src, overwrite) if file else None
    if start.vf or start.tonemap:
        logger.warning(
            "vf and tonemap stay in the profile, but the sample is measured without them"
        )
    plain = for_its_codec(replace(start, vf=None, tonemap=False, preset=start.x264_preset))
    with ExitStack() as stack:
        fetcher = stack.enter_context(closing(Fetcher(open_source(src), new_run_id())))
        videos = VideoList(listed, fetcher.root.whole.root, columns) if listed else None
        corpus = CorpusSample(fetcher, sample, seed, videos)
        embedder = stack.enter_context(closing(Embedder(model))) if model else None
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="vidprep-tune-"))
        pool = stack.enter_context(Pool(jobs or usable_cores(), "vidprep.tuning.decoded_sample"))
        runner = TrialRunner(pool, folder, reader, picker, seed, embedder)
        logger.info("decoding %s", counted(len(corpus.sample), "video"))
        runner.decode(corpus, plain, fetcher, stack)
        fixed = frozenset(key for key, value in settings.items() if value is not None)
        limits = Limits(min_psnr, min_cosine, max_bytes or share * corpus.bytes or None, fixed)
        search = Search(runner, corpus, plain, limits)
        best = search.run()
        pick, predicted = search.found[best], search.predict(best)
    if target and not pick.misses:
        floors = f"{search.floor:.1f} dB" + (f" and a cosine of {min_cosine}" if min_cosine else "")
        comment = f"{_MARK}, for {reader} with {sampler}, at {floors} or more.\n"
        target.write(
            (comment + replace(best, vf=start.vf, tonemap=start.tonemap).as_toml()).encode()
        )
    return Tuned(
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
