"""`verify`, which checks that a corpus's frames are still equivalent to its source's."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Annotated, Any

from msgspec import Meta

from vidprep.corpus.pairing import PairedCorpus, VideoPair
from vidprep.errors import UsageError, logger
from vidprep.lists.listing import Column, Listed, StartColumn, listing_from
from vidprep.manifest import result_cache
from vidprep.manifest.index import open_index
from vidprep.manifest.merge import read_records
from vidprep.manifest.shard_notes import read_video_count
from vidprep.progress import Progress
from vidprep.readers.libraries import load_reader
from vidprep.readers.samplers import parse_sampler
from vidprep.settings import at_least, check_callback, check_seed, checked, option
from vidprep.sources.file_types import enclosing_archives, is_excluded, is_video
from vidprep.sources.sampling import random_sample
from vidprep.storage.hashing import sha256_in
from vidprep.storage.locations import Location
from vidprep.text import escape_if_needed
from vidprep.verification.accuracy import (
    ProbeResult,
    RetrievalResult,
    check_task,
    measure_probe,
    measure_retrieval,
)
from vidprep.verification.cosines import EmbedResult, ModelResult, compare_answers, compare_frames
from vidprep.verification.embed import MAX_FRAMES, Embedder
from vidprep.verification.fidelity.picture_faults import DEFAULT_MIN_PSNR
from vidprep.verification.inspection import (
    DEFAULT_FRAMES,
    SOURCE_GONE,
    Inspector,
    VideoCheck,
    new_check,
)
from vidprep.verification.items import FOLDER, Items
from vidprep.verification.model import Model, choose_model, read_labels
from vidprep.verification.verdict import TaskResult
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
    embed: EmbedResult | None = None
    """What an image model notices."""
    model: ModelResult | None = None
    """What a video model notices."""
    min_psnr: float | None = DEFAULT_MIN_PSNR
    """The floor for each output's mean PSNR. None if tone-mapped outputs were exempt from it."""
    retrieval: RetrievalResult | None = None
    probe: ProbeResult | None = None
    outputs_only: bool = False

    def tasks(self) -> dict[str, TaskResult]:
        """Return the results in the user's own metrics, by their headings."""
        found: dict[str, TaskResult] = {}
        if task := self.retrieval:
            found[f"Retrieval with {task.queries:,} captions of {task.videos:,} videos"] = task
        if probe := self.probe:
            found[f"A linear probe on {probe.queries:,} items of {probe.videos:,} videos"] = probe
        return found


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
    captions: str | None = None,
    probe: str | None = None,
    device: str | None = None,
    outputs_only: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[Progress], None] | None = None,
    list: Listed | None = None,
    column: Column | None = None,
    start_column: StartColumn | None = None,
    end_column: Column | None = None,
    segments_column: Column | None = None,
    time_unit: str | None = None,
    frame_rate: float | str | Sequence[float] | None = None,
    one_based: bool = False,
    strip_prefix: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> VerifyResult:
    """Compare sampled frames of each output with its source's frames at the same moments.

    With a `list`, only its videos are checked. It and the arguments after it are those of `Clips`.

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
        sampler: The frames that the model's loader takes, as for `bench`. The default is
            "uniform", with a video model's own count or else with `frames`.
        captions: The list's field of captions, with which text-to-video recall is measured.
        probe: The list's field of labels, or "folder", on which a linear classifier is trained.
        device: The torch device for the model. The default is a GPU if torch has one.
        outputs_only: Whether to check only hashes, counts and seeks, which need no source.
        seed: It fixes which outputs and frames are sampled.
        jobs: The number of workers. The default is the cores that this process may use.
        progress: A function that is called now and then with a Progress.
    """
    listing = listing_from(locals())
    at_least(1, sample=sample, frames=frames, jobs=jobs)
    check_min_psnr(min_psnr)
    check_seed(seed)
    reader = checked("reader", reader, str | None, "a reader's name")
    check_callback("progress", progress)
    name = choose_model(embed, min_cosine)
    labels = checked("labels", labels, str | None, "a file")
    _check_mixture(locals())
    classes = () if labels is None else read_labels(str(labels))
    picker = None if sampler is None else parse_sampler(sampler)
    with ExitStack() as stack:
        corpus = stack.enter_context(PairedCorpus(out, source, has_sources=not outputs_only))
        state = result_cache.manifest_state(corpus.out)
        known = {pair.output for pair in corpus.pairs()}
        if not known:
            pairing = f" that pairs with {corpus.source.whole}" * corpus.has_sources
            raise UsageError(f"{corpus.out} holds no output{pairing}")
        _warn_if_unfinished(corpus)
        items = Items(corpus, listing, captions, probe, sample, seed)
        check_task(items.chosen, captions, probe)
        chosen = items.pairs() or (random_sample(corpus.pairs(), sample, seed) if sample else [])
        chosen.sort(key=lambda pair: pair.source)
        total = len(chosen or known)
        pool = stack.enter_context(
            Pool(min(jobs or usable_cores(), total), "vidprep.verification.fidelity.compare")
        )
        embedder = None
        if name:
            model = stack.enter_context(closing(Model(name, device)))
            count = model.about.frames or min(frames, MAX_FRAMES)
            picker = picker or parse_sampler(f"uniform:{count}")
            embedder = Embedder(model, corpus, items, classes, picker, count, seed)
        then = embedder.add if embedder else None
        inspector = Inspector(corpus, frames, min_psnr, seed, reader=reader, then=then)
        pool.start()
        load_reader(pool.children[0].call, inspector.reader)
        checks, failed = [], 0
        for results in pool.map(inspector.inspect, corpus.with_sources(chosen or corpus.pairs())):
            checks += [check for check, _ in results]
            failed += sum(not check.ok for check, _ in results)
            if progress:
                progress(Progress(len(checks), total, failed, 0, searching=False))
        if all(SOURCE_GONE in check.notes for check in checks):
            raise UsageError(
                f"none of the sources is in {corpus.source.whole}; give {option('source')}, "
                f"or {option('outputs_only', True)}"
            )
        stray = []
        if corpus.header and not listing:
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
        result = _summarise(checks, stray, corpus, inspector.reader)
        if embedder and (embedded := [each.item for each in embedder.embedded()]):
            result = _with_cosines(result, embedder, min_cosine)
            check_task(embedded, captions, probe, embedder.left_out)
            retrieval = measure_retrieval(embedder, items.captions, seed) if captions else None
            trained = measure_probe(embedder, seed) if probe else None
            result = replace(result, retrieval=retrieval, probe=trained)
        elif embedder and result.ok:
            raise UsageError(f"no video could be given to {name}; {embedder.left_out[0]}")
        if min_psnr is not None or (corpus.header and corpus.header.recipe.get("tonemap")):
            result = replace(result, min_psnr=min_psnr)
        if corpus.header and not outputs_only:
            result_cache.save(corpus.out, "verify", state, _abridged(result, seed))
        return result


def _check_mixture(given: dict[str, Any]) -> None:
    """Raise UsageError for keywords of `verify` that need, or rule out, another."""
    for name in ("captions", "probe", "device"):
        checked(name, given[name], Annotated[str, Meta(min_length=1)] | None, "a name")
    for name in ("captions", "probe", "device", "labels", "sampler"):
        if given[name] is not None and not given["embed"]:
            example = option("embed", "microsoft/xclip-base-patch32")
            raise UsageError(f"{option(name)} needs a model, as in {example}")
    if given["list"] is None and (given["captions"] or given["probe"] not in (None, FOLDER)):
        name = "captions" if given["captions"] else "probe"
        raise UsageError(f"{option(name)} names a field of a list: add {option('list')}")
    if checked("outputs_only", given["outputs_only"], bool, "True or False"):
        for name in filter(given.get, ("source", "embed", "min_psnr")):
            raise UsageError(f"{option(name)} needs the sources: drop {option('outputs_only')}")


def _warn_if_unfinished(corpus: PairedCorpus) -> None:
    if corpus.header and (total := read_video_count(corpus.out)):
        begun = sum(1 for _ in groupby(record.source for record in read_records(corpus.out)))
        if begun < total:
            logger.warning("compress has reached only %d of %d videos; see status", begun, total)


def _with_cosines(result: VerifyResult, embedder: Embedder, floor: float | None) -> VerifyResult:
    if embedder.model.about.frames:
        answers = compare_answers(embedder, floor)
        return replace(result, model=answers, ok=result.ok and answers.ok)
    frames = compare_frames(embedder, floor)
    return replace(result, embed=frames, ok=result.ok and frames.ok)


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
    checks: list[VideoCheck], stray: list[str], corpus: PairedCorpus, reader: str
) -> VerifyResult:
    def values(name: str) -> list[float]:
        return [value for check in checks if (value := getattr(check, name)) is not None]

    failed = sum(not check.ok for check in checks)
    return VerifyResult(
        ok=not failed and not stray and (bool(values("psnr")) or not corpus.has_sources),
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
        outputs_only=not corpus.has_sources,
    )


def _abridged(result: VerifyResult, seed: int) -> VerifyResult:
    """Return the result cut to its 20 worst outputs, 2,000 others, and 20 of each other list."""
    ranked = sorted(result.videos, key=worst_first)
    videos = [*ranked[:20], *random_sample(ranked[20:], _REMEMBERED, seed)]
    model = result.model and replace(
        result.model, changed=result.model.changed[:20], left_out=result.model.left_out[:20]
    )
    embed = result.embed and replace(result.embed, left_out=result.embed.left_out[:20])
    return replace(result, videos=videos, stray=result.stray[:20], model=model, embed=embed)
