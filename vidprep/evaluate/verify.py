"""Are a corpus's frames still equivalent to its source's?"""

import statistics
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from vidprep.corpus.locations import Location
from vidprep.corpus.naming import is_video
from vidprep.errors import UsageError
from vidprep.evaluate import memo
from vidprep.evaluate.crew import Crew
from vidprep.evaluate.embed import DEFAULT_MODEL, Embedder, EmbedResult
from vidprep.evaluate.inspection import (
    DEFAULT_FRAMES,
    SOURCE_GONE,
    Inspector,
    VideoCheck,
    new_check,
    shown,
)
from vidprep.evaluate.pairs import Corpus, Pair, reservoir
from vidprep.run.dispatch import Progress
from vidprep.run.limits import usable_cores
from vidprep.units import at_least

_REMEMBERED = 2000


@dataclass(frozen=True, kw_only=True)
class VerifyResult:
    """`psnr` and `ssim` are means over the videos; the worst are those of single frames."""

    ok: bool
    checked: int
    failed: int
    reader: str
    psnr: float | None
    worst_psnr: float | None
    ssim: float | None
    worst_ssim: float | None
    offset_ms: float | None
    """The largest time offset of any video."""
    videos: list[VideoCheck]
    stray: list[str]
    """Videos in the output that the manifest does not know. They fail the check."""
    unpaired: list[str]
    """Without a manifest: videos of either side that have no partner."""
    embed: EmbedResult | None


def worst_first(check: VideoCheck) -> tuple[bool, float]:
    return check.ok, 100 if check.psnr is None else check.psnr


def check_min_psnr(min_psnr: float | None) -> None:
    if min_psnr is not None and not 0 <= min_psnr <= 100:
        raise UsageError(f"min_psnr must be from 0 to 100 dB, not {min_psnr!r}")


def verify(
    out: Location | None = None,
    *,
    source: Location | None = None,
    sample: int | None = None,
    frames: int = DEFAULT_FRAMES,
    min_psnr: float | None = None,
    embed: str | bool | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> VerifyResult:
    """Compare `frames` frames of each output, or of `sample` outputs, with their sources.

    `min_psnr` is the floor for each video's mean. `embed` names an image model to measure with
    as well, or is True for the default one.
    """
    at_least(1, sample=sample, frames=frames, jobs=jobs)
    check_min_psnr(min_psnr)
    with ExitStack() as stack:
        corpus = stack.enter_context(Corpus(out, source))
        state = memo.state_of(corpus.out)
        inspector = Inspector(corpus, frames, min_psnr, seed, keep_frames=bool(embed))
        known = {pair.output for pair in corpus.pairs()}
        if not known:
            raise UsageError(f"{corpus.out} holds no output that pairs with {corpus.source.whole}")
        model = DEFAULT_MODEL if embed is True else embed
        embedder = stack.enter_context(closing(Embedder(model))) if model else None
        chosen: list[Pair] | None = None
        if sample:
            chosen = sorted(reservoir(corpus.pairs(), sample, seed), key=lambda pair: pair.source)
        total = len(chosen or known)
        crew = stack.enter_context(
            Crew(min(jobs or usable_cores(), total), "vidprep.evaluate.fidelity.judge")
        )
        checks: list[VideoCheck] = []
        failed = 0
        for results in crew.map(inspector.inspect, corpus.with_sources(chosen or corpus.pairs())):
            for check, pictures in results:
                checks.append(check)
                failed += not check.ok
                if embedder and pictures:
                    embedder.add(pictures)
            if progress:
                progress(Progress(len(checks), total, failed, 0, searching=False))
        if all(SOURCE_GONE in check.notes for check in checks):
            raise UsageError(f"none of the sources is in {corpus.source.whole}; give --source")
        stray = []
        if corpus.header:
            present = set(corpus.output_files())
            stray = sorted(shown(name) for name in present - known if is_video(name))
            lost = known - present - {pair.output for pair in chosen} if chosen else set()
            unseen = (pair for pair in corpus.pairs() if pair.output in lost) if lost else ()
            checks += [new_check(p, why) for p in unseen if (why := inspector.file_problem(p))]
        result = _summarise(
            checks, stray, corpus, inspector.reader, embedder.result() if embedder else None
        )
        if corpus.header:
            memo.remember(corpus.out, "verify", state, _abridged(result, seed))
        return result


def _summarise(
    checks: list[VideoCheck],
    stray: list[str],
    corpus: Corpus,
    reader: str,
    embed: EmbedResult | None,
) -> VerifyResult:
    def values(name: str) -> list[float]:
        return [value for check in checks if (value := getattr(check, name)) is not None]

    failed = sum(not check.ok for check in checks)
    return VerifyResult(
        ok=not failed and not stray,
        checked=len(checks),
        failed=failed,
        reader=reader,
        psnr=round(statistics.fmean(values("psnr")), 2) if values("psnr") else None,
        worst_psnr=min(values("worst_psnr"), default=None),
        ssim=round(statistics.fmean(values("ssim")), 4) if values("ssim") else None,
        worst_ssim=min(values("worst_ssim"), default=None),
        offset_ms=max(values("offset_ms"), key=abs, default=None),
        videos=checks,
        stray=stray,
        unpaired=[shown(name) for name in corpus.unpaired],
        embed=embed,
    )


def _abridged(result: VerifyResult, seed: int) -> VerifyResult:
    """The worst videos and a sample of the rest: enough for a report of any corpus."""
    ranked = sorted(result.videos, key=worst_first)
    videos = [*ranked[:20], *reservoir(ranked[20:], _REMEMBERED, seed)]
    return replace(result, videos=videos, stray=result.stray[:20])
