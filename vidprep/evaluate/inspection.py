"""Checking the outputs of one source: their files, and then their frames."""

import hashlib
import re
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice

from vidprep.errors import VideoError
from vidprep.evaluate.fidelity.case import Case, KeptFrame, Verdict
from vidprep.evaluate.fidelity.judge import final_opinion, first_opinion, sample_output
from vidprep.evaluate.pairs import Corpus, Group, Pair
from vidprep.readers.catalogue import default_reader
from vidprep.records import Span, escape, is_utf8, printable
from vidprep.run.child import Child

DEFAULT_FRAMES = 8
SOURCE_GONE = "the source is gone, so frames were not compared"
_DECORD_SECONDS = 45
_STALL_SECONDS = 120
_OUTPUTS_AT_ONCE = 32


@dataclass(kw_only=True)
class VideoCheck:
    """One output. PSNR and SSIM are of luma, over its sampled frames."""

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


Frames = list[KeptFrame]


def shown(name: str) -> str:
    return name if is_utf8(name) else escape(name)


def new_check(pair: Pair, *problems: str) -> VideoCheck:
    span = pair.record.span if pair.record else None
    names = shown(pair.source), shown(pair.output)
    return VideoCheck(
        source=names[0], output=names[1], span=span, ok=not problems, problems=[*problems]
    )


def reason(error: VideoError) -> str:
    text = error.message.partition(": ")[2] if error.kind == "internal" else error.message
    line = text.strip().partition("\n")[0].rpartition("] ")[2]
    # decord puts the place in its own source code first.
    return printable(re.sub(r"^\S+\.(cc|h):\d+: (Check failed: )?", "", line)[-160:])


class Inspector:
    def __init__(
        self, corpus: Corpus, frames: int, min_psnr: float | None, seed: int, *, keep_frames: bool
    ) -> None:
        self._corpus, self._frames, self._min_psnr = corpus, frames, min_psnr
        self._seed, self._keep_frames = seed, keep_frames
        self._recipe = corpus.header.known_recipe() if corpus.header else None
        self.reader = default_reader()

    def file_problem(self, pair: Pair) -> str | None:
        """What can be told without reading it."""
        stat, after = self._corpus.out.stat(pair.output), pair.record and pair.record.after
        if stat is None:
            return "the output is missing"
        if after and stat.size != after.bytes:
            return (
                f"the output has changed: {stat.size:,} bytes, and {after.bytes:,} in the manifest"
            )
        return None

    def _read(self, child: Child, pair: Pair, check: VideoCheck) -> Case | None:
        if problem := self.file_problem(pair):
            check.problems.append(problem)
        stat, after = self._corpus.out.stat(pair.output), pair.record and pair.record.after
        if stat is None:
            return None
        try:
            with self._corpus.local_output(pair.output, stat.size) as path:
                if after and not problem:
                    with open(path, "rb") as file:
                        if hashlib.file_digest(file, "sha256").hexdigest() != after.sha256:
                            check.problems.append("the output has changed: its hash differs")
                arguments = path, self._frames, str(self._seed), self.reader == "decord"
                sampled = child.call(sample_output, *arguments, timeout=_DECORD_SECONDS)
        except (VideoError, OSError) as error:
            why = reason(error) if isinstance(error, VideoError) else error.strerror
            check.problems.append(f"{self.reader} cannot read the output: {why}")
            return None
        found = (len(sampled.times), *next(iter(sampled.frames.values())).shape[1::-1])
        if after and found != (said := (after.frames, after.width, after.height)):
            words = "{} frames of {}x{}"
            check.problems.append(
                f"the output has {words.format(*found)}; the manifest says {words.format(*said)}"
            )
        if pair.record and self._recipe and pair.record.recipe != self._recipe.digest:
            check.problems.append("it was made with another recipe; finish compress --overwrite")
            return None
        return Case(sampled, pair.record, self._recipe, self._min_psnr, self._keep_frames)

    def _judge(self, child: Child, path: str, cases: list[Case]) -> list[Verdict]:
        first, complaint = None, None
        if self.reader == "decord":
            try:
                first = child.call(first_opinion, path, cases, timeout=_DECORD_SECONDS)
            except VideoError as error:
                child.close()  # decord may have left threads behind.
                how = "misreads" if error.kind == "misread" else "cannot read"
                complaint = f"decord {how} the source ({reason(error)})"
        if first and not any(verdict.problems for verdict in first):
            return first
        verdicts = child.call(final_opinion, path, cases, timeout=_STALL_SECONDS)
        for at, verdict in enumerate(verdicts):
            is_cleared = first and first[at].problems and not verdict.problems
            if note := complaint or (is_cleared and "decord misreads the source"):
                verdict.notes.append(f"{note}, so a loader had that problem too; PyAV decided")
        return verdicts

    def _batch(
        self, child: Child, path: str | None, pairs: list[Pair]
    ) -> Iterator[tuple[VideoCheck, Frames]]:
        checks = [new_check(pair) for pair in pairs]
        cases = {at: self._read(child, pair, checks[at]) for at, pair in enumerate(pairs)}
        readable = {at: case for at, case in cases.items() if case and path}
        verdicts: dict[int, Verdict] = {}
        try:
            if path and readable:
                verdicts = dict(
                    zip(readable, self._judge(child, path, [*readable.values()]), strict=True)
                )
        except VideoError as error:
            for at in readable:
                checks[at].problems.append(f"the source cannot be read: {reason(error)}")
        for at, check in enumerate(checks):
            if verdict := verdicts.get(at):
                check.psnr = round(statistics.fmean(verdict.psnrs), 2)
                check.ssim = round(statistics.fmean(verdict.ssims), 4)
                check.worst_psnr = round(min(verdict.psnrs), 2)
                check.worst_ssim = round(min(verdict.ssims), 4)
                check.offset_ms = round(verdict.offset * 1000, 1)
                check.problems += verdict.problems
                check.notes += verdict.notes
            yield check, verdict.frames if verdict else []

    def inspect(self, child: Child, group: Group) -> list[tuple[VideoCheck, Frames]]:
        source, pairs = group
        before = pairs[0].record and pairs[0].record.before
        problem = note = None
        if source is None:
            note = SOURCE_GONE
        elif before and before.bytes != source.size:
            problem = "the source has changed since it was compressed; run compress again"
        elif self._recipe and self._recipe.vf:
            note = "the recipe's vf filters change the picture, so frames were not compared"
        results: list[tuple[VideoCheck, Frames]] = []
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
        for check, _ in results:
            check.problems += filter(None, [problem])
            check.notes += filter(None, [note])
            check.ok = not check.problems
        return results
