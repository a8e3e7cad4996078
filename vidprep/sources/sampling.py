"""Reservoir sampling, for commands that measure only part of a corpus."""

import random
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def random_sample(items: Iterable[T], count: int, seed: int) -> list[T]:
    """Return up to `count` items drawn uniformly in one pass, in random order."""
    chance = random.Random(seed)
    kept: list[T] = []
    for seen, item in enumerate(items):
        if seen < count:
            kept.append(item)
        elif (place := chance.randrange(seen + 1)) < count:
            kept[place] = item
    chance.shuffle(kept)
    return kept
