"""Encodes one output file, and checks the result."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
from av.video.frame import PictureType

from vidprep import heartbeat
from vidprep.errors import StorageError, VideoError, cause
from vidprep.media.audio import AudioTrack
from vidprep.media.container import check_memory, file_url, open_mp4_index
from vidprep.media.description import SIGNATURE, Transform, VideoInfo
from vidprep.media.encoders import encoder_for
from vidprep.media.picture import Picture
from vidprep.media.plan import Plan
from vidprep.media.probe import Probe
from vidprep.recipe import Recipe


@contextmanager
def _write_errors() -> Iterator[None]:
    """Turn an OSError in the block into a StorageError, and an FFmpeg error into a VideoError."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write the output: {cause(error)}") from None
    except av.FFmpegError as error:
        check_memory()
        raise VideoError("encode-failed", f"the encoder failed: {cause(error)}") from None


class Writer:
    """The encoder of one output. It takes source frames in order, and repeats any as planned."""

    def __init__(
        self, path: str, plan: Plan, picture: Picture, recipe: Recipe, audio_source: Probe | None
    ) -> None:
        self.path, self.plan = path, plan
        self.picture, self._audio_source = picture, audio_source
        self.encoder = encoder_for(recipe, is_variable_rate="variable-rate" in plan.warnings)
        self._container: av.container.OutputContainer | None = None
        self._audio: AudioTrack | None = None
        self._sent = self._muxed = 0
        self._size = (0, 0)
        self.transforms: list[Transform] = [*plan.transforms, *picture.transforms]

    @property
    def is_complete(self) -> bool:
        return self._sent == len(self.plan.frames)

    def _open(self, frame: av.VideoFrame) -> None:
        encoder, plan = self.encoder, self.plan
        # H.264's headers cannot hold a larger denominator.
        rate = plan.fps.limit_denominator(100_000) or Fraction(1, 100_000)
        self._size = frame.width, frame.height
        options = {"movflags": "+faststart", "fflags": "+bitexact"}
        self._container = av.open(file_url(self.path), "w", format="mp4", options=options)
        stream = self._container.add_stream(
            encoder.implementation, rate=rate, options=encoder.options()
        )
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        self._stream.metadata["handler_name"] = SIGNATURE
        self._time_base = Fraction(1, plan.timescale)
        context = self._stream.codec_context
        self._stream.time_base = context.time_base = self._time_base
        context.width, context.height = self._size
        context.pix_fmt, context.thread_count = encoder.pixel_format, 1
        if self.picture.pixel_aspect != 1:
            context.sample_aspect_ratio = self.picture.pixel_aspect.limit_denominator(10_000)
        full_range, matrix, primaries, transfer = self.picture.colour
        context.color_range, context.colorspace = 2 if full_range else 1, matrix
        context.color_primaries, context.color_trc = primaries, transfer
        self.transforms.append(encoder.transform())
        if self._audio_source:
            start, length = float(plan.start), float(plan.duration)
            self._audio = AudioTrack(self._audio_source, self._container, start, length)
            if self._audio.exists:
                self.transforms.append({"op": "audio", "codec": "aac"})

    def _encode(self, frame: av.VideoFrame | None) -> None:
        assert self._container
        ticks = self.plan.ticks
        for packet in self._stream.encode(frame):
            number = bisect_left(ticks, packet.pts or 0)  # B-frames are stored out of order.
            packet.duration = ticks[number + 1] - ticks[number]
            self._container.mux(packet)
            self._muxed += 1
            if self._audio:
                self._audio.write_until(ticks[self._muxed] / self.plan.timescale)
        heartbeat.beat()

    def offer(self, number: int, frame: av.VideoFrame) -> int:
        """Encode a source frame as often as planned, and return that count. Close if complete."""
        before = self._sent
        with _write_errors():
            while not self.is_complete and self.plan.frames[self._sent] == number:
                if self._sent == 0:
                    self._open(frame)
                frame.pts, frame.time_base = self.plan.ticks[self._sent], self._time_base
                # Always set pict_type, or the encoder would copy the source's keyframes.
                is_key = self.plan.holds_frames and self._sent == before
                frame.pict_type = PictureType.I if is_key else PictureType.NONE
                self._encode(frame)
                self._sent += 1
            if self.is_complete and self._container:
                self._encode(None)
                if self._audio:
                    self._audio.finish()
                self._container.close()
                self.abandon()
        return self._sent - before

    def abandon(self) -> None:
        """Close the encoder and the files without flushing. The output file is not deleted."""
        if self._audio:
            self._audio.close()
        if self._container:
            with suppress(av.FFmpegError):
                self._container.close()
            self.__dict__.pop("_stream", None)
        self._container = self._audio = None

    def check(self) -> VideoInfo:
        """Return the finished file's VideoInfo. Raise VideoError on a wrong size or frame count."""
        expected = (*self._size, len(self.plan.frames))
        try:
            with open_mp4_index(self.path) as container:
                stream = container.streams.video[0]
                found = (stream.codec_context.width, stream.codec_context.height, stream.frames)
        except (av.FFmpegError, IndexError) as error:
            raise VideoError("bad-output", f"the output does not open: {cause(error)}") from None
        if found != expected:
            raise VideoError(
                "bad-output", f"the output's width, height and frames are {found}, not {expected}"
            )
        digest = hashlib.sha256()
        with _write_errors(), open(self.path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
                heartbeat.beat()
            size = os.fstat(file.fileno()).st_size
        fps, duration = float(self.plan.fps), round(float(self.plan.duration), 6)
        return VideoInfo(
            self.encoder.codec, *found[:2], fps, found[2], duration, size, digest.hexdigest()
        )
