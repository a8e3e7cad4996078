"""Detection of re-encoded or resized copies of a video, without comparing all pairs.

Each video is hashed by random hyperplanes into several buckets, and is compared only with a few
videos of about its length that share a bucket.
"""

import base64
import sqlite3
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

THUMBNAILS, THUMBNAIL_SIDE, STILL_SIDE = 8, 16, 96
_BANDS, _BITS = 32, 22
_CANDIDATES = 32
_SAME_PICTURE, _SAME_MOTION = 0.97, 0.7
_SAME_STILL_LEVELS = 30
# Variation over time below this many grey levels (of 255) may be only encoder noise.
_NOISE = 0.4

Vector = NDArray[np.float32]


class _Features(NamedTuple):
    """A video's thumbnails and their deviation from the mean frame, as unit vectors."""

    picture: Vector
    motion: Vector
    movement: float
    still: Vector
    """Grey levels of a 96x96 thumbnail, to tell similar slides apart; empty if the video moves."""


def _unit(values: Vector) -> Vector:
    return values.ravel() / max(float(np.linalg.norm(values)), 1e-6)


def _features(thumbnails: bytes) -> _Features:
    levels = np.frombuffer(thumbnails, np.uint8).astype(np.float32)
    frames, still = np.split(levels, [THUMBNAILS * THUMBNAIL_SIDE**2])
    frames = frames.reshape(THUMBNAILS, -1)
    frames -= frames.mean()
    motion = frames - frames.mean(axis=0)
    return _Features(_unit(frames), _unit(motion), float(motion.std()), still)


def hardly_moves(thumbnails: bytes) -> bool:
    return _features(thumbnails).movement < 2 * _NOISE


def _are_alike(one: _Features, other: _Features) -> bool:
    """Tell whether two videos' thumbnails match in picture and, unless both are still, motion."""
    if one.picture @ other.picture < _SAME_PICTURE:
        return False
    if one.still.size and other.still.size:
        is_same = np.abs(one.still - other.still).max() < _SAME_STILL_LEVELS
        if not is_same or max(one.movement, other.movement) < _NOISE:
            return bool(is_same)
    return bool(one.motion @ other.motion > _SAME_MOTION)


class NearDuplicates:
    """A locality-sensitive hash index of thumbnails, to find an earlier copy of each video."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.executescript(
            "CREATE TABLE buckets (key, duration, video, PRIMARY KEY (key, duration, video))"
            " WITHOUT ROWID; CREATE TABLE looks (video INTEGER PRIMARY KEY, source, thumbnails);"
        )
        self._database = database
        shape = _BANDS * _BITS, THUMBNAILS * THUMBNAIL_SIDE**2
        self._planes = np.random.default_rng(0).standard_normal(shape, np.float32)

    def _keys(self, features: _Features) -> list[int]:
        # Motion spreads the videos of one camera over the buckets, unless it is only noise.
        weight = min(0.7, (features.movement / (4 * _NOISE)) ** 2)
        vector = features.picture + features.motion * weight
        bits = (self._planes @ vector > 0).reshape(_BANDS, _BITS)
        keys: list[int] = (bits @ (1 << np.arange(_BITS)) + (np.arange(_BANDS) << _BITS)).tolist()
        return keys

    def add(self, source: str, duration: float, thumbnails: str) -> str | None:
        """Return the name of an earlier video that `source` copies, or index it and return None."""
        data = base64.b64decode(thumbnails)
        features, slack = _features(data), 0.35 + duration / 100
        keys = self._keys(features)
        query = f"""
            SELECT source, thumbnails FROM looks JOIN (
                SELECT video, count(*) AS shared FROM (
                    SELECT video FROM buckets WHERE key IN ({", ".join("?" * _BANDS)})
                    AND duration BETWEEN ? AND ? LIMIT {_CANDIDATES * _BANDS}
                ) GROUP BY video ORDER BY shared DESC LIMIT {_CANDIDATES}
            ) USING (video) ORDER BY shared DESC"""
        candidates = self._database.execute(query, (*keys, duration - slack, duration + slack))
        for other, other_thumbnails in candidates.fetchall():
            if _are_alike(features, _features(other_thumbnails)):
                return str(other)
        insert = "INSERT INTO looks (source, thumbnails) VALUES (?, ?)"
        video = self._database.execute(insert, (source, data)).lastrowid
        rows = ((key, duration, video) for key in keys)
        self._database.executemany("INSERT INTO buckets VALUES (?, ?, ?)", rows)
        return None
