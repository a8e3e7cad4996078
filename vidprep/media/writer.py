"""Encoding one output file, and checking it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
from av.video.frame import PictureType

from vidprep import pulse
from vidprep.errors import StorageError, VideoError, cause
from vidprep.media.audio import AudioTrack
from vidprep.media.container import SIGNATURE, file_url, open_video
from vidprep.media.picture import Picture
from vidprep.media.plan import Plan
from vidprep.media.probe import Probe
from vidprep.recipe import Recipe
from vidprep.records import Transform, VideoInfo


def _x264_options(recipe: Recipe) -> dict[str, str]:
    parameters = {
        "keyint": recipe.gop,
        "scenecut": 0,
        "bframes": 0,
        "open-gop": 0,
        "force-cfr": 1,
        "cpu-independent": 1,
    }
    return {
        "preset": recipe.x264_preset,
        # Models want the source's pixels, not the grain that flatters a human eye.
        "tune": "psnr,fastdecode" if recipe.fast_decode else "psnr",
        "crf": str(recipe.crf),
        "a53cc": "0",
        "x264-params": ":".join(f"{key}={value}" for key, value in parameters.items()),
    }


@contextmanager
def _blame() -> Iterator[None]:
    """A fault of the disk stops the run; a fault of the encoder is this video's alone."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write the output: {cause(error)}") from None
    except av.FFmpegError as error:
        raise VideoError("encode-failed", f"the encoder failed: {cause(error)}") from None


class Writer:
    """Takes source frames in order, and writes each as often as the plan shows it."""

    def __init__(self, path: str, plan: Plan, picture: Picture, recipe: Recipe, probe: Probe):
        self.path, self.plan = path, plan
        self._picture, self._recipe, self._probe = picture, recipe, probe
        self._container: av.container.OutputContainer | None = None
        self._audio: AudioTrack | None = None
        self._sent = self._muxed = 0
        self._size = (0, 0)
        self.transforms: list[Transform] = [*plan.transforms, *picture.transforms]

    @property
    def is_complete(self) -> bool:
        return self._sent == len(self.plan.frames)

    def _open(self, frame: av.VideoFrame) -> None:
        recipe, plan = self._recipe, self.plan
        self._size = frame.width, frame.height
        options = {"movflags": "+faststart", "fflags": "+bitexact"}
        self._container = av.open(file_url(self.path), "w", format="mp4", options=options)
        self._stream = self._container.add_stream(
            "libx264", rate=_encoder_rate(plan.fps), options=_x264_options(recipe)
        )
        self._stream.metadata["handler_name"] = SIGNATURE
        self._time_base = Fraction(1, plan.timescale)
        encoder = self._stream.codec_context
        self._stream.time_base = encoder.time_base = self._time_base
        encoder.width, encoder.height = self._size
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 1
        if self._picture.pixel_aspect != 1:
            encoder.sample_aspect_ratio = self._picture.pixel_aspect.limit_denominator(10_000)
        full_range, matrix, primaries, transfer = self._picture.colour
        encoder.color_range, encoder.colorspace = 2 if full_range else 1, matrix
        encoder.color_primaries, encoder.color_trc = primaries, transfer
        self.transforms.append(
            {"op": "encode", "codec": "h264", "gop": recipe.gop, "crf": recipe.crf}
            | {"preset": recipe.x264_preset, "fast_decode": recipe.fast_decode}
        )
        if recipe.keep_audio:
            start, length = float(plan.start), float(plan.duration)
            self._audio = AudioTrack(self._probe, self._container, start, length)
            if self._audio.exists:
                self.transforms.append({"op": "audio", "codec": "aac"})

    def _encode(self, frame: av.VideoFrame | None) -> None:
        assert self._container
        for packet in self._stream.encode(frame):
            start, end = self.plan.ticks[self._muxed], self.plan.ticks[self._muxed + 1]
            packet.duration = end - start
            self._container.mux(packet)
            self._muxed += 1
            if self._audio:
                self._audio.write_until(end / self.plan.timescale)
        pulse.beat()

    def offer(self, number: int, frame: av.VideoFrame) -> None:
        with _blame():
            while not self.is_complete and self.plan.frames[self._sent] == number:
                if self._sent == 0:
                    self._open(frame)
                frame.pts, frame.time_base = self.plan.ticks[self._sent], self._time_base
                frame.pict_type = PictureType.NONE  # Or the source's keyframes become ours.
                self._encode(frame)
                self._sent += 1
            if self.is_complete and self._container:
                self._encode(None)
                if self._audio:
                    self._audio.finish()
                self._container.close()
                self.abandon()

    def abandon(self) -> None:
        """Let go of the encoder and the files."""
        if self._audio:
            self._audio.close()
        if self._container:
            with suppress(av.FFmpegError):
                self._container.close()
            self.__dict__.pop("_stream", None)
        self._container = self._audio = None

    def check(self) -> VideoInfo:
        """Read the finished file back, and describe it."""
        promised = (*self._size, len(self.plan.frames))
        try:
            with open_video(self.path) as (_, stream):
                found = (stream.codec_context.width, stream.codec_context.height, stream.frames)
        except VideoError as error:
            raise VideoError("bad-output", f"the output does not open: {error}") from None
        if found != promised:
            raise VideoError(
                "bad-output", f"the output's width, height and frames are {found}, not {promised}"
            )
        digest = hashlib.sha256()
        with _blame(), open(self.path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
                pulse.beat()
            size = os.fstat(file.fileno()).st_size
        fps, duration = float(self.plan.fps), round(float(self.plan.duration), 6)
        return VideoInfo("h264", *found[:2], fps, found[2], duration, size, digest.hexdigest())


def _encoder_rate(fps: Fraction) -> Fraction:
    """The rate in numbers small enough for H.264's headers."""
    return fps.limit_denominator(100_000) or Fraction(1, 100_000)
