"""Sampling an output, and hearing each witness on its source."""

import random
from collections.abc import Sequence
from itertools import pairwise

from vidprep.errors import VideoError
from vidprep.evaluate.fidelity.case import Case, Sampled, Verdict
from vidprep.evaluate.fidelity.comparison import Comparison
from vidprep.evaluate.fidelity.witnesses import Decord, Facts, Sequential, Witness, facts_of


def sample_output(path: str, count: int, seed: str, with_decord: bool) -> Sampled:
    facts_of(path)  # decord would follow a playlist.
    witness: Witness = Decord(path) if with_decord else Sequential(path)
    total, chance = len(witness.times), random.Random(seed)
    # One from each stretch, so that no part goes unseen.
    edges = [total * n // min(count, total) for n in range(min(count, total) + 1)]
    indices = [chance.randrange(start, stop) for start, stop in pairwise(edges)]
    if with_decord:
        chance.shuffle(indices)
    return Sampled(witness.times, dict(sorted(witness.frames(indices), key=lambda pair: pair[0])))


def _compare(
    witness: Witness, facts: Facts, cases: Sequence[Case], *, search: bool
) -> list[Verdict]:
    comparisons = pending = [Comparison(case, witness, facts, search=search) for case in cases]
    while pending:
        for index, pixels in witness.frames(sorted({i for each in pending for i in each.wanted})):
            for comparison in pending:
                if index in comparison.wanted:
                    comparison.see(index, pixels)
        pending = [comparison for comparison in pending if comparison.turns_out_cropped()]
    return [comparison.verdict() for comparison in comparisons]


def _deinterlaces(cases: Sequence[Case], facts: Facts) -> bool:
    return facts.is_interlaced and any(case.recipe and case.recipe.deinterlace for case in cases)


def first_opinion(source: str, cases: Sequence[Case]) -> list[Verdict] | None:
    """With decord reading the source, as the user's loader did. None if it has no say."""
    facts = facts_of(source)
    if facts.is_mirrored:
        raise VideoError("misread", "it ignores the mirror")
    if _deinterlaces(cases, facts):
        return None
    return _compare(Decord(source), facts, cases, search=False)


def final_opinion(source: str, cases: Sequence[Case]) -> list[Verdict]:
    facts = facts_of(source)
    witness = Sequential(source, deinterlace=_deinterlaces(cases, facts))
    verdicts = _compare(witness, facts, cases, search=False)
    if any(verdict.problems for verdict in verdicts):  # Only now is it worth looking further off.
        return _compare(witness, facts, cases, search=True)
    return verdicts
