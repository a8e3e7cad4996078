"""Safe opening of video containers with PyAV, stream selection and packet reading."""

from __future__ import annotations

import errno
import io
import mmap
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, BinaryIO, TypeAlias, cast

import av
import av.container
import av.filter
import av.logging
from av.container import InputContainer
from av.stream import Discard, Disposition

from vidprep import heartbeat
from vidprep.errors import ReadError, VideoError, cause
from vidprep.media import sniff
from vidprep.media.description import SIGNATURE
from vidprep.recipe import MAX_SIDE

Input: TypeAlias = str | bytes | Callable[[], BinaryIO]
"""A video as a local path, as bytes, or as a function that opens a seekable file."""

# Only self-contained formats: a playlist or a concat script would open other files and URLs.
DEMUXERS = (
    "mov,matroska,avi,flv,mpegts,mpeg,asf,mxf,ogg,ivf,gif,h264,hevc,m4v,mpegvideo,"
    "yuv4mpegpipe,nut,dv,rm,obu,mp3,wav,flac,aac"
)
# PyAV 18 refuses a file whose tags are not UTF-8 unless told otherwise; 19 has no such argument.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_STORAGE_FAULTS = (errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EACCES, errno.EMFILE)
_HARMLESS_LOG = re.compile(r"SEI|mmco: unref short failure|Last message repeated")
_START_BYTES = 1024
_WEBM_VIDEO = re.compile(rb"\x1a\x45\xdf\xa3.*?\x86\x85V_(VP9|AV1)", re.DOTALL)
_SPARE_BYTES = 32 << 20


def open_bytes(video: Input) -> BinaryIO:
    if callable(video):
        return video()
    return io.BytesIO(video) if isinstance(video, bytes) else open(video, "rb")


def file_url(path: str) -> str:
    """Return the path in a form that FFmpeg cannot take for a flag or a protocol."""
    return "file:" + os.path.abspath(path)


def fraction(value: Any) -> Fraction | None:
    """Convert a rate, which PyAV 18 gives as a Fraction or None and PyAV 19 as an AVRational."""
    if not value or not value.denominator:
        return None
    return Fraction(value.numerator, value.denominator)


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise VideoError(
            "too-large", f"its frames are {width}x{height}; the limit is {MAX_SIDE} a side"
        )


def display_matrix(frame: av.VideoFrame) -> list[int]:
    """Return the a, b, c and d by which a frame's (x, y) is shown at (a x + c y, b x + d y)."""
    # PyAV 18 crashes on the side data of a frame with a named ICC profile.
    graph = av.filter.Graph()
    graph.threads = 1
    size, layout = f"{frame.width}x{frame.height}", frame.format.name
    source = graph.add("buffer", video_size=size, pix_fmt=layout, time_base="1/1")
    without_profile = graph.add("sidedata", mode="delete", type="ICC_PROFILE")
    graph.link_nodes(source, without_profile, graph.add("buffersink")).push(frame)
    data = graph.pull().side_data.get("DISPLAYMATRIX")
    return list(struct.unpack_from("=2i4x2i", bytes(data))) if data else [1, 0, 0, 1]


def is_vidprep_stream(stream: av.VideoStream) -> bool:
    """Tell whether vidprep wrote a stream."""
    return stream.metadata.get("handler_name") == SIGNATURE


def is_cut_jpeg(codec: str, packet: av.Packet[Any]) -> bool:
    """Tell whether a JPEG packet ends in zeros and lacks its end marker.

    Use it only on vidprep's outputs, since cameras may pad intact pictures in this way.
    """
    ends_in_zero = codec == "mjpeg" and not memoryview(packet)[-1]
    return ends_in_zero and not sniff.is_whole_jpeg(bytes(packet))


def is_damage(message: str) -> bool:
    """Tell whether an error in FFmpeg's log means corrupt frames: any but a few harmless kinds."""
    return bool(message.strip()) and not _HARMLESS_LOG.search(message)


@contextmanager
def logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Capture FFmpeg's error log, the only sign of some damage. Use one decoder thread with it.

    The log is process-wide, so outside a worker process it is not touched and the list stays empty.
    """
    if not heartbeat.in_worker():
        yield []
        return
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(None)


def _av_open(video: Input, **arguments: Any) -> InputContainer:
    file = file_url(video) if isinstance(video, str) else open_bytes(video)
    return cast(InputContainer, av.open(file, "r", **arguments, **_LENIENT_TAGS))


def open_container(video: Input, *, quick: bool = True) -> InputContainer:
    try:
        with open_bytes(video) as file:
            start = file.read(_START_BYTES)
    except OSError as error:
        raise ReadError.of(error, "cannot open the file") from None
    if found := sniff.diagnose(head := start[:64]):
        raise VideoError(*found)
    if head.startswith(b"GIF8") and len(head) > 10:  # FFmpeg reports no size for a huge GIF.
        check_size(*struct.unpack_from("<2H", head, 6))
    # On opening, FFmpeg decodes a few frames. An MP4's header makes that unnecessary.
    trial_decode = {"skip_frame" if quick and sniff.is_mp4(head) else "skip_loop_filter": "all"}
    allowed = {"format_whitelist": DEMUXERS, "protocol_whitelist": "file"}
    if quick and _WEBM_VIDEO.match(start):  # `probe` takes the rest from the first frame.
        allowed["codec_whitelist"] = "aac,opus,libopus,vorbis"
    try:
        container = _av_open(
            video, options={"threads": "1", **trial_decode}, container_options=allowed
        )
    except av.FFmpegError as error:
        _check_machine(error, file_url(video) if isinstance(video, str) else "")
        if sniff.is_mp4(head):
            message = "the MP4 index (moov atom) is missing or damaged: an unfinished download?"
            raise VideoError("unreadable", message) from None
        raise VideoError("unreadable", f"not a readable video format: {cause(error)}") from None
    # PyAV asks FFmpeg to invent missing timestamps, and they are wrong around B-frames.
    container.flags &= ~av.container.Flags.gen_pts.value  # type: ignore[operator]
    return container


def open_mp4_index(video: Input) -> InputContainer:
    """Open an MP4 from its header alone, which is fastest but leaves some stream details unset."""
    options = {"probesize": "32", "codec_whitelist": "none", "fflags": "+noparse+nofillin"}
    return _av_open(
        video, format="mov", container_options={"protocol_whitelist": "file", **options}
    )


def _pick_stream(container: InputContainer) -> av.VideoStream:
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not streams:
        only = ", only cover art" if container.streams.video else ""
        raise VideoError("no-video", f"the file has no video stream{only}")
    best = container.streams.best("video")
    stream = next((stream for stream in streams if stream is best), streams[0])
    if stream.codec_context is None:
        raise VideoError("unsupported-codec", "FFmpeg has no decoder for its video stream")
    return stream


@contextmanager
def open_video(
    video: Input, *, threads: int = 1
) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the container and its best video stream, not cover art. Other streams are discarded."""
    container = open_container(video)
    try:
        if len(container.streams.video) > 1:  # The choice depends on the trial decode.
            container.close()
            container = open_container(video, quick=False)
        stream = _pick_stream(container)
        for other in container.streams:
            if other is not stream:
                other.discard = Discard.all
        decoder = stream.codec_context
        check_size(decoder.width, decoder.height)
        decoder.thread_count = threads
        decoder.thread_type = av.codec.context.ThreadType.AUTO
        yield container, stream
    finally:
        container.close()


def packets_of(
    container: InputContainer, stream: av.stream.Stream, errors: list[str] | None = None
) -> Iterator[av.Packet[Any]]:
    """Yield a stream's non-empty packets up to the first demuxer error, which goes in `errors`."""
    try:
        for packet in container.demux(stream):
            if packet.size:
                heartbeat.beat()
                yield packet
    except av.FFmpegError as error:
        _check_machine(error, container.name)
        if errors is not None:
            errors.append(cause(error))


def _check_machine(error: av.FFmpegError, url: str) -> None:
    """Raise VideoError if memory or storage, and not the file's content, caused a demuxer error."""
    check_memory()
    if error.errno in _STORAGE_FAULTS or (isinstance(error, OSError) and _is_storage_fault(url)):
        raise ReadError("unreadable", f"reading the file failed: {cause(error)}") from None


def _is_storage_fault(url: str) -> bool:
    """Tell whether a plain read of the file fails. Demuxers call truncation an I/O error too."""
    if not url.startswith("file:"):
        return False
    try:
        with open(url.removeprefix("file:"), "rb") as file:
            while file.read(1 << 20):
                heartbeat.beat()
    except OSError:
        return True
    return False


def check_memory(width: int = 0, height: int = 0) -> None:
    """Raise an `out-of-memory` VideoError unless a few more frames of this size would fit.

    Demuxers and decoders report a failed allocation as they do damage.
    """
    try:
        mmap.mmap(-1, _SPARE_BYTES + 12 * width * height, mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError):
        raise VideoError("out-of-memory", "there is too little memory to decode it") from None
