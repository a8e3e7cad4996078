"""A source decoded once into raw frames, from which every candidate is encoded. Runs in a child."""

import os
import time
from dataclasses import dataclass, replace
from functools import partial

import av
import numpy as np

from vidprep.errors import StorageError, cause
from vidprep.evaluate.fidelity import metrics
from vidprep.evaluate.fidelity.framing import centre, crop_aspect
from vidprep.evaluate.fidelity.witnesses import as_shown, display_matrix, facts_of
from vidprep.media.decode import Frames
from vidprep.media.graph import filtered
from vidprep.media.libav_engine import LibavEngine
from vidprep.media.picture import Picture, plan_picture
from vidprep.media.plan import Plan, plan_frames
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline
from vidprep.media.transcode import Request, with_true_timeline
from vidprep.media.writer import Writer
from vidprep.readers.own import read_frames
from vidprep.recipe import Recipe

# A longer video is represented by an excerpt from its middle, so scratch space stays bounded.
_MAX_BYTES = 64 << 20
_MIN_FRAMES = 16
_REFERENCES = 16


@dataclass(frozen=True)
class Master:
    path: str
    source: Probe
    plan: Plan
    picture: Picture
    share: float
    """How much of the whole output's frames the plan covers."""
    cpu_seconds: float
    matrix: str
    references: list[int]
    """The output frames whose luma, as verify would expect it, lies beside the raw frames."""

    @property
    def pixels(self) -> int:
        return len(self.plan.frames) * self.picture.width * self.picture.height


@dataclass(frozen=True)
class Encoding:
    """One master under one recipe. `bytes` and `cpu_seconds` are scaled up to the whole video."""

    path: str
    bytes: float
    cpu_seconds: float
    psnrs: list[float]


def _excerpt(timeline: Timeline, recipe: Recipe, picture: Picture) -> tuple[Plan, float]:
    whole = plan_frames(timeline, recipe)
    count = max(_MIN_FRAMES, _MAX_BYTES // (picture.width * picture.height * 3 // 2))
    if len(whole.frames) <= count:
        return whole, 1.0
    first = (len(whole.frames) - count) // 2
    ticks = [tick - whole.ticks[first] for tick in whole.ticks[first : first + count + 1]]
    start = whole.duration * whole.ticks[first] / whole.ticks[-1]
    part = replace(whole, start=start, frames=whole.frames[first : first + count], ticks=ticks)
    return part, count / len(whole.frames)


def _decode(
    target: str, recipe: Recipe, started: float, source: Probe, timeline: Timeline
) -> Master:
    picture = plan_picture(source.look, recipe)
    plan, share = _excerpt(timeline, recipe, picture)
    count, wanted = len(plan.frames), sorted(set(plan.frames))
    references = sorted({(2 * n + 1) * count // (2 * _REFERENCES) for n in range(_REFERENCES)})
    numbers = {plan.frames[k] for k in references}
    lumas: dict[int, metrics.Plane] = {}
    aside = -time.process_time()
    facts = facts_of(str(source.video))
    crop = crop_aspect(recipe, facts)
    aside += time.process_time()

    def noting_references(frames: Frames) -> Frames:
        nonlocal aside
        for number, frame in frames:
            if number in numbers:
                aside -= time.process_time()
                pixels = centre(as_shown(frame, display_matrix(frame)), facts, crop)
                fitted = metrics.resize(pixels, picture.width, picture.height)
                lumas[number] = metrics.luma(fitted, facts.matrix)
                aside += time.process_time()
            yield number, frame

    frames = LibavEngine().decoded(source, timeline, wanted, picture, threads=1)
    try:
        with open(target, "wb") as file:
            for _, frame in filtered(noting_references(frames), picture.filters):
                file.write(frame.to_ndarray().tobytes())
        cpu = time.process_time() - started - aside
        np.save(f"{target}.npy", np.stack([lumas[plan.frames[k]] for k in references]))
    except OSError as error:
        raise StorageError(f"cannot write to scratch space (TMPDIR): {cause(error)}") from None
    return Master(target, source, plan, picture, share, cpu / share, facts.matrix, references)


def make_master(path: str, recipe: Recipe, target: str) -> Master:
    decode = partial(_decode, target, recipe, time.process_time())
    return with_true_timeline(Request(path, recipe, LibavEngine()), decode)


def encode(master: Master, recipe: Recipe, target: str) -> Encoding:
    started, picture = time.process_time(), master.picture
    writer = Writer(target, master.plan, picture, recipe, master.source)
    with open(master.path, "rb") as file:
        for number in sorted(set(master.plan.frames)):
            pixels = np.fromfile(file, np.uint8, picture.width * picture.height * 3 // 2)
            frame = av.VideoFrame.from_ndarray(pixels.reshape(-1, picture.width), format="yuv420p")
            writer.offer(number, frame)
    cpu = time.process_time() - started
    pairs = zip(read_frames(target, master.references), np.load(f"{master.path}.npy"), strict=True)
    errors = (metrics.squared_error(metrics.luma(ours, master.matrix), due) for ours, due in pairs)
    psnrs = [metrics.psnr(error) for error in errors]
    return Encoding(target, os.path.getsize(target) / master.share, cpu / master.share, psnrs)
