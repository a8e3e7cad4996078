"""`verify`, which checks that a corpus's frames are still equivalent to its source's."""

import statistics
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta

from vidprep.corpus.pairing import PairedCorpus, VideoPair
from vidprep.errors import UsageError
from vidprep.manifest import result_cache
from vidprep.manifest.index import open_index
from vidprep.progress import Progress
from vidprep.readers.libraries import load_reader
from vidprep.readers.samplers import parse_sampler
from vidprep.settings import at_least, check_callback, check_seed, checked, option
from vidprep.sources.file_types import enclosing_archives, is_excluded, is_video
from vidprep.sources.sampling import random_sample
from vidprep.storage.hashing import sha256_in
from vidprep.storage.locations import Location
from vidprep.text import escape_if_needed
from vidprep.verification.embed import Embedder, EmbedResult, Model, choose_model
from vidprep.verification.fidelity.picture_faults import DEFAULT_MIN_PSNR
from vidprep.verification.inspection import (
    DEFAULT_FRAMES,
    SOURCE_GONE,
    Inspector,
    VideoCheck,
    new_check,
)
from vidprep.verification.video_model import ModelResult, VideoJudge, read_labels
from vidprep.workers.limits import usable_cores
from vidprep.workers.pool import Pool

_REMEMBERED = 2000


@dataclass(frozen=True, kw_only=True)
class VerifyResult:
    """The result of `verify`. `psnr` and `ssim` are means over outputs; the worst, of one frame."""

    ok: bool
    checked: int
    failed: int
    reader: str
    psnr: float | None
    worst_psnr: float | None
    ssim: float | None
    worst_ssim: float | None
    offset_ms: float | None
    """The largest time shift of any output against its source, in ms; negative if it lags."""
    videos: list[VideoCheck]
    stray: list[str]
    """Videos in OUT that the manifest does not know. Any of them fails the check."""
    unpaired: list[str]
    """Without a manifest, the sources with no output and the outputs with no source."""
    embed: EmbedResult | None
    """What an image model notices."""
    model: ModelResult | None = None
    """What a video model notices."""
    min_psnr: float | None = DEFAULT_MIN_PSNR
    """The floor for each output's mean PSNR. None if tone-mapped outputs were exempt from it."""


def worst_first(check: VideoCheck) -> tuple[bool, float]:
    return check.ok, 100 if check.psnr is None else check.psnr


def check_min_psnr(min_psnr: float | None) -> None:
    decibels = Annotated[float, Meta(ge=0, le=100)]
    checked("min_psnr", min_psnr, decibels | None, "from 0 to 100 dB")


def verify(
    out: Location | None = None,
    *,
    source: Location | None = None,
    sample: int | None = None,
    frames: int = DEFAULT_FRAMES,
    reader: str | None = None,
    min_psnr: float | None = None,
    embed: str | bool | None = None,
    min_cosine: float | None = None,
    labels: Location | None = None,
    sampler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> VerifyResult:
    """Compare sampled frames of each output with its source's frames at the same moments.

    Args:
        out: The compressed corpus. The default is the one in the current folder.
        source: The sources, if they have moved or if `out` is another tool's work.
        sample: Only this many outputs are checked. The default is all of them.
        frames: The number of frames to compare in each output.
        reader: The reader whose seeks are checked: "decord" (the default), "pyav", "opencv",
            "torchcodec" or "vidprep".
        min_psnr: The lowest mean luma PSNR, in dB, that an output may have. The default is 30.
        embed: An image or video model with which to compare too, or True for the default one.
        min_cosine: With `embed`, the lowest mean cosine that the frames, or the clips, may have.
        labels: For a zero-shot video model, a file with a class name on each line.
        sampler: For a video model, the frames that its loader takes, as for `bench`. The default
            is "uniform" with the model's own count.
        seed: It fixes which outputs and frames are sampled.
        jobs: The number of workers. The default is the cores that this process may use.
        progress: A function that is called now and then with a Progress.
    """
    at_least(1, sample=sample, frames=frames, jobs=jobs)
    check_min_psnr(min_psnr)
    check_seed(seed)
    reader = checked("reader", reader, str | None, "a reader's name")
    check_callback("progress", progress)
    name = choose_model(embed, min_cosine)
    labels = checked("labels", labels, str | None, "a file")
    classes = () if labels is None else read_labels(str(labels))
    picker = None if sampler is None else parse_sampler(sampler)
    with ExitStack() as stack:
        corpus = stack.enter_context(PairedCorpus(out, source))
        state = result_cache.manifest_state(corpus.out)
        known = {pair.output for pair in corpus.pairs()}
        if not known:
            raise UsageError(f"{corpus.out} holds no output that pairs with {corpus.source.whole}")
        model = stack.enter_context(closing(Model(name))) if name else None
        judge = VideoJudge(model, classes, picker, seed) if model and model.about.frames else None
        if (classes or picker) and not judge:
            raise UsageError(
                f"{option('labels' if classes else 'sampler')} is for a video model, "
                f"as in {option('embed', 'microsoft/xclip-base-patch32')}"
            )
        embedder = Embedder(model) if model and not judge else None
        inspector = Inspector(
            corpus, frames, min_psnr, seed, keep_frames=bool(embedder), reader=reader
        )
        chosen = random_sample(corpus.pairs(), sample, seed) if sample else []
        chosen.sort(key=lambda pair: pair.source)
        total = len(chosen or known)
        pool = stack.enter_context(
            Pool(min(jobs or usable_cores(), total), "vidprep.verification.fidelity.compare")
        )
        pool.start()
        load_reader(pool.children[0].call, inspector.reader)
        checks: list[VideoCheck] = []
        failed = 0
        for results in pool.map(inspector.inspect, corpus.with_sources(chosen or corpus.pairs())):
            for check, pictures in results:
                checks.append(check)
                failed += not check.ok
                if embedder and pictures:
                    embedder.add(pictures)
            if progress:
                progress(Progress(len(checks), total, failed, 0, searching=False))
        if all(SOURCE_GONE in check.notes for check in checks):
            raise UsageError(
                f"none of the sources is in {corpus.source.whole}; give {option('source')}"
            )
        answered = None
        if judge:
            _ask(judge, corpus, chosen or corpus.pairs(), checks, progress)
            answered = judge.result(corpus.layout.recipe if corpus.layout else None, min_cosine)
        stray = []
        if corpus.header:
            present = set(corpus.output_files())
            strangers = (name for name in present - known if is_video(name))
            exclude = corpus.header.exclude
            stray = sorted(escape_if_needed(n) for n in strangers if not is_excluded(n, exclude))
            lost = known - present - {pair.output for pair in chosen} if chosen else set()
            lost = {name for name in lost if present.isdisjoint(enclosing_archives(name))}
            unseen = (pair for pair in corpus.pairs() if pair.output in lost) if lost else ()
            checks += [new_check(p, why) for p in unseen if (why := inspector.file_problem(p))]
        if corpus.layout and corpus.layout.keeps_tars:
            checks += _changed_archives(corpus, checks)
        embedded = embedder.result(min_cosine) if embedder else None
        result = _summarise(checks, stray, corpus, inspector.reader, embedded, answered)
        if min_psnr is not None or (corpus.header and corpus.header.recipe.get("tonemap")):
            result = replace(result, min_psnr=min_psnr)
        if corpus.header:
            result_cache.save(corpus.out, "verify", state, _abridged(result, seed))
        return result


def _ask(
    judge: VideoJudge,
    corpus: PairedCorpus,
    pairs: Iterable[VideoPair],
    checks: list[VideoCheck],
    progress: Callable[[Progress], None] | None,
) -> None:
    """Give the checked outputs to a video model, which has the cores to itself by now."""
    offsets = {check.output: (check.offset_ms or 0) / 1000 for check in checks}
    done = 0
    for group in corpus.with_sources(pairs):
        judge.add(corpus, group, offsets)
        done += len(group[1])
        if progress:
            progress(Progress(done, len(checks), 0, 0, searching=False))


def _changed_archives(corpus: PairedCorpus, checks: list[VideoCheck]) -> list[VideoCheck]:
    """Return a failed check for each tar that holds a checked output and whose hash has changed."""
    with open_index(corpus.out) as index:
        names = sorted({name for check in checks for name in enclosing_archives(check.output)})
        hashes = {name: record.sha256 for name in names if (record := index.side_file(name))}
    return [
        new_check(VideoPair(name, name), "the tar has changed: its hash differs")
        for name, recorded in hashes.items()
        if sha256_in(corpus.out, name) not in (recorded, None)
    ]


def _summarise(
    checks: list[VideoCheck],
    stray: list[str],
    corpus: PairedCorpus,
    reader: str,
    embed: EmbedResult | None,
    model: ModelResult | None,
) -> VerifyResult:
    def values(name: str) -> list[float]:
        return [value for check in checks if (value := getattr(check, name)) is not None]

    failed = sum(not check.ok for check in checks)
    is_near = all(each.ok for each in (embed, model) if each)
    return VerifyResult(
        ok=not failed and not stray and bool(values("psnr")) and is_near,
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
        unpaired=[escape_if_needed(name) for name in corpus.unpaired],
        embed=embed,
        model=model,
    )


def _abridged(result: VerifyResult, seed: int) -> VerifyResult:
    """Return the result cut to its 20 worst outputs, 2,000 others, and 20 of each other list."""
    ranked = sorted(result.videos, key=worst_first)
    videos = [*ranked[:20], *random_sample(ranked[20:], _REMEMBERED, seed)]
    model = result.model and replace(
        result.model, changed=result.model.changed[:20], left_out=result.model.left_out[:20]
    )
    return replace(result, videos=videos, stray=result.stray[:20], model=model)
