"""Frame samplers, which pick the frames that a training loader would ask for."""

import math
import random
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vidprep.errors import UsageError
from vidprep.media.spacing import spaced

DEFAULT_SAMPLER = "uniform:8"
SPACINGS = {"uniform": "middles", "starts": "starts", "first-to-last": "first-to-last"}
"""The samplers that take fixed frames, each with the recipe's `spacing` that stores just those."""
_FORMS = re.compile(
    r"(uniform|starts|first-to-last|random):(\d+)|(fps):(\d*\.?\d+)|(clip):(\d+)x(\d+)|(all)"
)


class Picks(NamedTuple):
    """Frame numbers of the same moments in the source (`before`) and in the output (`after`)."""

    before: list[int]
    after: list[int]


@dataclass(frozen=True)
class Sampler:
    name: str
    kind: str
    amount: float = 1
    stride: int = 1

    @property
    def seeks_each_frame(self) -> bool:
        return self.kind == "fps"

    @property
    def reads_throughout(self) -> bool:
        """Whether the number of frames picked grows with the video's length."""
        return self.kind in ("fps", "all")

    def pick(self, source_frames: Sequence[int], fps: float, seed: str) -> Picks:
        """Sample frames of an output at `fps`, whose frame i is source frame `source_frames[i]`."""
        count, amount = len(source_frames), int(self.amount)
        if self.kind == "clip":
            first, last = source_frames[0], source_frames[-1]
            reach = (amount - 1) * self.stride
            start = random.Random(seed).randint(first, max(first, last - reach))
            before = [min(start + n * self.stride, last) for n in range(amount)]
            return Picks(before, [bisect_right(source_frames, number) - 1 for number in before])
        if self.kind in SPACINGS:
            after = spaced(count, amount, SPACINGS[self.kind])
        elif self.kind == "random":
            chance = random.Random(seed)
            edges = [n * count // amount for n in range(amount + 1)]
            after = [chance.randrange(a, max(a + 1, b)) for a, b in pairwise(edges)]
        elif self.kind == "fps":
            step = fps / self.amount
            after = [int(n * step + 1e-6) for n in range(max(1, math.ceil(count / step - 1e-5)))]
        else:
            after = list(range(count))
        return Picks([source_frames[number] for number in after], after)


def thinned(picks: list[int], most: int) -> list[int]:
    """Keep at most so many picks, spread from first to last as CLIP4Clip's loader does."""
    if len(picks) <= most:
        return picks
    return [picks[at] for at in np.linspace(0, len(picks) - 1, most, dtype=int)]


def parse_sampler(name: str) -> Sampler:
    if match := _FORMS.fullmatch(str(name)):
        kind, *numbers = filter(None, match.groups())
        if all(0 < float(number) <= 100_000 for number in numbers):
            amount = float(numbers[0]) if numbers else 1
            return Sampler(name, kind, amount, stride=int(numbers[1]) if kind == "clip" else 1)
    raise UsageError(
        "sampler must be uniform:N, starts:N, first-to-last:N, random:N, fps:R, clip:NxS or all, "
        f"with numbers above 0 and up to 100,000, not {name!r}"
    )
