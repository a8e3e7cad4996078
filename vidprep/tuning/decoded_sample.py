"""Raw frames of a sampled source, decoded once in a child process and encoded for each trial."""

import math
import os
import time
from dataclasses import dataclass
from functools import partial

import av
import numpy as np

from vidprep.errors import StorageError, cause
from vidprep.inventory.excerpt import plan_excerpt
from vidprep.media.container import display_matrix
from vidprep.media.decode import NumberedFrames
from vidprep.media.engine import Decoding
from vidprep.media.graph import filtered
from vidprep.media.picture import Picture, recoloured
from vidprep.media.plan import Plan
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline
from vidprep.media.transcode import Request, with_true_timeline
from vidprep.media.writer import Writer
from vidprep.readers.frame_reader import read_video
from vidprep.recipe import Recipe
from vidprep.verification.fidelity import metrics, reference_readers
from vidprep.verification.fidelity.framing import as_framed, at_kept_size

# A longer video is represented by an excerpt from its middle, so scratch space stays bounded.
_MAX_BYTES = 64 << 20
_REFERENCES, _EMBEDDED = 16, 4


@dataclass(frozen=True)
class DecodedSample:
    """A scratch file of one source's raw frames, scaled and ready to encode."""

    path: str
    source: Probe
    plan: Plan
    picture: Picture
    share: float
    """The frames in this excerpt, as a fraction of those in all outputs of its source."""
    cpu_seconds: float
    matrix: str
    references: list[int]
    """Numbers of the output frames to compare for PSNR; their expected luma is in `<path>.npy`."""
    embedded: list[int]
    """Numbers of the output frames for an image model; their source frames are in `<path>.npz`."""

    def source_frames(self) -> list[metrics.Pixels]:
        with np.load(f"{self.path}.npz") as stored:
            return list(stored.values())

    @property
    def pixels(self) -> int:
        return len(self.plan.frames) * self.picture.width * self.picture.height


@dataclass(frozen=True)
class Encoding:
    """A video's excerpt encoded with one recipe. Bytes and CPU are scaled up to the whole video."""

    path: str
    bytes: float
    cpu_seconds: float
    psnrs: list[float]


def _decode(
    target: str,
    request: Request,
    keeps_frames: bool,
    started: float,
    source: Probe,
    timeline: Timeline,
) -> DecodedSample:
    recipe = request.recipe
    plan, picture, share = plan_excerpt(request, source, timeline, _MAX_BYTES)
    count, wanted = len(plan.frames), sorted(set(plan.frames))
    references = sorted({(2 * n + 1) * count // (2 * _REFERENCES) for n in range(_REFERENCES)})
    numbers = {plan.frames[k] for k in references}
    embedded = references[:: math.ceil(len(references) / _EMBEDDED)] if keeps_frames else []
    kept: dict[int, metrics.Pixels] = {}
    lumas: dict[int, metrics.Plane] = {}
    reference_cpu = -time.process_time()
    frame_format = reference_readers.read_frame_format(str(source.video))
    reference_cpu += time.process_time()

    def noting_references(frames: NumberedFrames) -> NumberedFrames:
        nonlocal reference_cpu
        for number, frame in frames:
            if number in numbers:
                reference_cpu -= time.process_time()
                whole = reference_readers.as_shown(frame, display_matrix(frame))
                fitted = as_framed(whole, frame_format, recipe, (picture.width, picture.height))
                if any(plan.frames[k] == number for k in embedded):
                    kept[number] = at_kept_size(whole)
                lumas[number] = metrics.luma(fitted, frame_format.matrix)
                reference_cpu += time.process_time()
            yield number, frame

    frames = request.engine.decoded(Decoding(source, timeline, picture), wanted)
    try:
        with open(target, "wb") as file:
            for _, frame in filtered(noting_references(frames), picture.filters, source.format):
                file.write(frame.to_ndarray().tobytes())
        cpu = time.process_time() - started - reference_cpu
        np.save(f"{target}.npy", np.stack([lumas[plan.frames[k]] for k in references]))
        np.savez(f"{target}.npz", *(kept[plan.frames[k]] for k in embedded))
    except OSError as error:
        raise StorageError(f"cannot write to scratch space (TMPDIR): {cause(error)}") from None
    return DecodedSample(
        target, source, plan, picture, share, cpu / share, frame_format.matrix, references, embedded
    )


def decode_sample(request: Request, target: str, keeps_frames: bool = False) -> DecodedSample:
    decode = partial(_decode, target, request, keeps_frames, time.process_time())
    return with_true_timeline(request, decode)


def _raw_frames(decoded: DecodedSample) -> NumberedFrames:
    picture = decoded.picture
    with open(decoded.path, "rb") as file:
        for number in sorted(set(decoded.plan.frames)):
            pixels = np.fromfile(file, np.uint8, picture.width * picture.height * 3 // 2)
            frame = av.VideoFrame.from_ndarray(pixels.reshape(-1, picture.width), format="yuv420p")
            frame.colorspace = picture.colour.matrix
            frame.color_range = 2 if picture.colour.full_range else 1
            yield number, frame


def encode(decoded: DecodedSample, recipe: Recipe, target: str) -> Encoding:
    started, picture = time.process_time(), recoloured(decoded.picture, recipe.codec)
    audio_source = decoded.source if recipe.keep_audio else None
    writer = Writer(target, decoded.plan, picture, recipe, audio_source)
    for number, frame in filtered(_raw_frames(decoded), picture.filters):
        writer.offer(number, frame)
    cpu = time.process_time() - started
    pairs = zip(read_video(target, decoded.references), np.load(f"{decoded.path}.npy"), strict=True)
    errors = (metrics.squared_error(metrics.luma(rgb, decoded.matrix), luma) for rgb, luma in pairs)
    psnrs = [metrics.psnr(error) for error in errors]
    return Encoding(target, os.path.getsize(target) / decoded.share, cpu / decoded.share, psnrs)
