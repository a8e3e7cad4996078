"""The check of one source's outputs: first their files, and then their frames."""

import shutil
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice

from vidprep.corpus.pairing import Group, PairedCorpus, VideoPair
from vidprep.errors import UsageError, VideoError
from vidprep.manifest.versions import compare as compare_versions, found_version, recorded_version
from vidprep.media.description import Span
from vidprep.readers.libraries import check_reader, default_reader, short_message
from vidprep.settings import option
from vidprep.storage.hashing import sha256_of_file
from vidprep.text import escape_if_needed
from vidprep.verification.fidelity import compare
from vidprep.verification.fidelity.case import (
    ComparisonResult,
    KeptFrame,
    OutputSample,
    OutputUnderTest,
)
from vidprep.verification.fidelity.sound import sample_sound, sound_problem
from vidprep.verification.seeks import describe_seeks
from vidprep.workers.child import Child

DEFAULT_FRAMES = 8
SOURCE_GONE = "the source is gone, so frames were not compared"
_DECORD_SECONDS = 45
STALL_SECONDS = 120
_OUTPUTS_AT_ONCE = 32


@dataclass(kw_only=True)
class VideoCheck:
    """The result of verifying one output. PSNR and SSIM are of luma, over its sampled frames."""

    source: str
    output: str
    span: Span | None = None
    ok: bool = True
    psnr: float | None = None
    worst_psnr: float | None = None
    ssim: float | None = None
    worst_ssim: float | None = None
    offset_ms: float | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


AfterChecks = Callable[[Child, str | None, list[VideoPair], list[VideoCheck]], None]
"""Further work on a source's outputs. It gets the source's local path, if that can be used."""


def new_check(pair: VideoPair, *problems: str) -> VideoCheck:
    span = pair.record.span if pair.record else None
    names = escape_if_needed(pair.source), escape_if_needed(pair.output)
    return VideoCheck(
        source=names[0], output=names[1], span=span, ok=not problems, problems=[*problems]
    )


class Inspector:
    """The checker of a source's outputs, against their records and against the source."""

    def __init__(
        self,
        corpus: PairedCorpus,
        frames: int,
        min_psnr: float | None,
        seed: int,
        *,
        keep_frames: bool = False,
        reader: str | None = None,
        then: AfterChecks | None = None,
    ) -> None:
        self._corpus, self._frames, self._min_psnr = corpus, frames, min_psnr
        self._seed, self._keep_frames, self._then = seed, keep_frames, then
        self._layout = corpus.layout
        self._recipe = corpus.layout.recipe if corpus.layout else None
        # decord clashes with torch in one process, so it is left out beside any other reader.
        self.reader = check_reader(reader) if reader else default_reader()
        if corpus.has_sources and self._recipe and self._recipe.vf and not shutil.which("ffmpeg"):
            raise UsageError(
                "the recipe has vf filters, so verify needs ffmpeg on PATH to apply them"
            )

    def file_problem(self, pair: VideoPair) -> str | None:
        """Return a message if an output is missing or its size is not the recorded one, or None."""
        file, after = self._corpus.find_output(pair.output), pair.record and pair.record.after
        if file is None:
            return "the output is missing"
        if after and file.size != after.bytes:
            return (
                f"the output has changed: {file.size:,} bytes, and {after.bytes:,} in the manifest"
            )
        return None

    def _read(self, child: Child, pair: VideoPair, check: VideoCheck) -> OutputUnderTest | None:
        excerpts = None
        if problem := self.file_problem(pair):
            check.problems.append(problem)
        file, after = self._corpus.find_output(pair.output), pair.record and pair.record.after
        if file is None:
            return None
        try:
            with self._corpus.local_output(file) as path:
                if after and not problem:
                    with open(path, "rb") as data:
                        if sha256_of_file(data) != after.sha256:
                            check.problems.append("the output has changed: its hash differs")
                arguments = path, self._frames, str(self._seed), self.reader == "decord"
                sampled = child.call(compare.sample_output, *arguments, timeout=_DECORD_SECONDS)
                # The comparison with the source checks decord's seeks.
                if self.reader != "decord" or not self._corpus.has_sources:
                    self._check_seeks(child, path, sampled, check)
                if pair.record and self._recipe and self._recipe.keep_audio:
                    excerpts = child.call(sample_sound, path, pair.record, timeout=STALL_SECONDS)
        except (VideoError, OSError) as error:
            why = short_message(error) if isinstance(error, VideoError) else error.strerror
            check.problems.append(f"{self.reader} cannot read the output: {why}")
            return None
        found = (len(sampled.times), *sampled.size)
        if after and found != (said := (after.frames, after.width, after.height)):
            words = "{} frames of {}x{}"
            check.problems.append(
                f"the output has {words.format(*found)}; the manifest says {words.format(*said)}"
            )
        advice = f"finish compress with {option('overwrite', True)}"
        if pair.record and self._recipe and pair.record.recipe != self._recipe.digest:
            check.problems.append(f"it was made with another recipe; {advice}")
            return None
        if pair.record and self._layout and not self._layout.produced(pair.record):
            check.problems.append(f"it was made with another layout; {advice}")
        is_chunk = bool(self._layout and self._layout.is_one_stream)
        return OutputUnderTest(
            sampled,
            pair.record,
            self._recipe,
            self._min_psnr,
            self._keep_frames,
            is_chunk,
            excerpts,
        )

    def _check_seeks(
        self, child: Child, path: str, sampled: OutputSample, check: VideoCheck
    ) -> None:
        # Backwards, so that the reader cannot simply read on from one frame to the next.
        indices = sorted(sampled.frames, reverse=True)
        problems, notes = child.call(
            describe_seeks, path, self.reader, indices, timeout=STALL_SECONDS
        )
        check.problems += problems
        check.notes += notes

    def _compare(
        self, child: Child, path: str, cases: list[OutputUnderTest]
    ) -> list[ComparisonResult]:
        by_decord, decord_trouble = None, None
        if self.reader == "decord":
            try:
                by_decord = child.call(
                    compare.compare_with_decord, path, cases, timeout=_DECORD_SECONDS
                )
            except VideoError as error:
                child.close()  # decord may have left threads behind.
                how = "misreads" if error.kind == "misread" else "cannot read"
                decord_trouble = f"decord {how} the source ({short_message(error)})"
        if by_decord and not any(result.problems for result in by_decord):
            return by_decord
        results = child.call(compare.compare_with_pyav, path, cases, timeout=STALL_SECONDS)
        for at, result in enumerate(results):
            is_cleared = by_decord and by_decord[at].problems and not result.problems
            is_misread = is_cleared and not result.needed_second_look
            if note := decord_trouble or (is_misread and "decord misreads the source"):
                result.notes.append(f"{note}, so a loader had that problem too; PyAV decided")
        return results

    def _batch(
        self, child: Child, path: str | None, pairs: list[VideoPair]
    ) -> Iterator[tuple[VideoCheck, list[KeptFrame]]]:
        checks = [new_check(pair) for pair in pairs]
        cases = {at: self._read(child, pair, checks[at]) for at, pair in enumerate(pairs)}
        readable = {at: case for at, case in cases.items() if case and path}
        results: dict[int, ComparisonResult] = {}
        try:
            if path and readable:
                compared = self._compare(child, path, [*readable.values()])
                results = dict(zip(readable, compared, strict=True))
            for at, case in readable.items():
                if case.sound is not None:
                    arguments = path, case.record, case.sound
                    problem = child.call(sound_problem, *arguments, timeout=STALL_SECONDS)
                    checks[at].problems += filter(None, [problem])
        except VideoError as error:
            for at in readable:
                checks[at].problems.append(f"the source cannot be read: {short_message(error)}")
        for at, check in enumerate(checks):
            if result := results.get(at):
                check.psnr = round(statistics.fmean(result.psnrs), 2)
                check.ssim = round(statistics.fmean(result.ssims), 4)
                check.worst_psnr = round(min(result.psnrs), 2)
                check.worst_ssim = round(min(result.ssims), 4)
                check.offset_ms = round(result.offset * 1000, 1)
                check.problems += result.problems
                check.notes += result.notes
            yield check, result.frames if result else []

    def inspect(self, child: Child, group: Group) -> list[tuple[VideoCheck, list[KeptFrame]]]:
        source, pairs = group
        record, problem, note = pairs[0].record, None, None
        if source is None:
            note = SOURCE_GONE if self._corpus.has_sources else None
        elif (
            record
            and compare_versions(recorded_version(record), found_version(source)) == "changed"
        ):
            problem = "the source has changed since it was compressed; run compress again"
        results: list[tuple[VideoCheck, list[KeptFrame]]] = []
        with ExitStack() as stack:
            path = None
            try:
                if source and not (problem or note):
                    path = stack.enter_context(self._corpus.local_source(source))
            except VideoError as error:
                problem = f"the source cannot be read: {error}"
            remaining = iter(pairs)
            while batch := list(islice(remaining, _OUTPUTS_AT_ONCE)):
                results += self._batch(child, path, batch)
            if self._then:
                self._then(child, path, pairs, [check for check, _ in results])
        for check, _ in results:
            check.problems += filter(None, [problem])
            check.notes += filter(None, [note])
            check.ok = not check.problems
        return results
