"""The engine that decodes and filters with the user's ffmpeg executable.

The frames come back through a pipe, so both engines share one encoder, muxer and check.
"""

import signal
import subprocess
import tempfile
from bisect import bisect_left
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import av
import ffmpeg

from vidprep.errors import ProcessRefused, VideoError
from vidprep.media.container import DEMUXERS, file_url
from vidprep.media.decode import SEEK_DISTANCE, NumberedFrames, TimelineMismatch, runs_of_packets
from vidprep.media.engine import Decoding, Engine
from vidprep.media.ffmpeg_binary import LOG_FLAGS, Binary, Log, running
from vidprep.media.graph import filtered
from vidprep.media.picture import Filter, Picture
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline

# Placeholders, since ffmpeg-python would escape the user's filters and takes only UTF-8 paths.
_EXTRA_FILTERS, _INPUT = "extra_filters_go_here", "the_input_goes_here"
_KEEP_FRAMES_ON_THE_GPU = ("qsv", "cuvid", "mediacodec")  # Unless hwaccel_output_format is set.


def _is_one_of(variable: str, values: Sequence[int]) -> str:
    """Return an ffmpeg expression for `variable in values`, as a binary search over ranges."""
    stretches: list[range] = []
    for value in values:
        last = stretches[-1] if stretches else None
        if last and (len(last) == 1 or value == last[-1] + last.step):
            stretches[-1] = range(last.start, value + 1, value - last[-1])
        else:
            stretches.append(range(value, value + 1))

    def tree(part: list[range]) -> str:
        if len(part) == 1:
            first, last, step = part[0].start, part[0][-1], part[0].step
            return f"between({variable},{first},{last})*not(mod({variable}-({first}),{step}))"
        low, high = part[: len(part) // 2], part[len(part) // 2 :]
        return f"if(lt({variable},{high[0].start}),{tree(low)},{tree(high)})"

    return tree(stretches)


@dataclass(frozen=True)
class FfmpegEngine(Engine):
    binary: Binary
    hwaccel: str | None = None

    def _input(self, probe: Probe, threads: int, seek: float | None = None) -> Any:
        options: dict[str, Any] = {
            "f": probe.demuxer,
            "format_whitelist": DEMUXERS,
            "protocol_whitelist": "file",
            "threads": threads,
            "noautorotate": None,
            "reinit_filter": 0,  # A new graph would count its frames from 0 again.
        }
        if self.binary.crops_by_container:
            options["apply_cropping"] = "codec"
        if self.hwaccel:
            options["hwaccel"] = self.hwaccel
        if self.hwaccel in _KEEP_FRAMES_ON_THE_GPU:
            options["hwaccel_output_format"] = "p010le" if probe.format.bits > 8 else "nv12"
        if seek is not None:
            options |= {"ss": f"{seek:.6f}", "seek_timestamp": 1, "noaccurate_seek": None}
        source = ffmpeg.input(_INPUT, **options)[str(probe.stream)]
        return source.filter("showinfo@decoded", checksum=0)

    @contextmanager
    def _run(
        self, url: str, stream: Any, filters: Sequence[Filter], picture: Picture, **output: Any
    ) -> Iterator[tuple["subprocess.Popen[bytes]", Log]]:
        """Run ffmpeg on `url` with `stream`, `filters` and the recipe's `vf`, piping out Y4M."""
        for name, options in filters:
            stream = stream.filter(name, **options)
        if picture.extra_filters:
            stream = stream.filter(_EXTRA_FILTERS)
            full_range = "pc" if picture.colour.full_range else "tv"
            stream = stream.filter("scale", "trunc(iw/2)*2", "trunc(ih/2)*2", out_range=full_range)
            stream = stream.filter("format", "yuv420p")
        stream = stream.filter("settb", "1/25").filter("setpts", "N")
        output |= {self.binary.passthrough_flag[1:]: "passthrough", "threads": 1}
        output["f"] = "yuv4mpegpipe"
        arguments: list[str] = stream.output("pipe:", **output).get_args()
        arguments[arguments.index(_INPUT)] = url
        at = arguments.index("-filter_complex")
        # In a file, because a long video's graph can outgrow a command line.
        with tempfile.TemporaryFile("w+") as script:
            script.write(arguments[at + 1].replace(_EXTRA_FILTERS, picture.extra_filters or "null"))
            script.seek(0)
            arguments[at : at + 2] = [self.binary.script_flag, f"pipe:{script.fileno()}"]
            flags = [*LOG_FLAGS, "-copyts", "-filter_complex_threads", "1", "-max_error_rate", "1"]
            with running([self.binary.path, *flags, *arguments], script) as (process, log):
                yield process, log
        if process.returncode:
            reason = "; ".join(log.errors) or f"exit status {process.returncode}"
            if "Resource temporarily unavailable" in reason:
                raise ProcessRefused(reason)
            if "Cannot allocate memory" in reason:
                raise VideoError("out-of-memory", f"ffmpeg ran out of memory: {reason}")
            if -process.returncode in (signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT):
                raise VideoError("crashed", f"ffmpeg died of signal {-process.returncode}")
            raise VideoError("ffmpeg-failed", f"ffmpeg {self.binary.version} failed: {reason}")

    def pictures(self, decoding: Decoding, wanted: Sequence[int]) -> NumberedFrames:
        probe, timeline = decoding.probe, decoding.timeline
        if timeline.survey:
            yield from self._filter_surveyed(decoding, wanted)
            return
        starts = [0]
        if timeline.pts and probe.can_restart:
            gaps = enumerate(pairwise(wanted), start=1)
            starts += [at for at, (before, after) in gaps if after - before > SEEK_DISTANCE]
        for start, stop in pairwise([*starts, len(wanted)]):
            yield from self._pass(decoding, wanted[start:stop])

    def _filter_surveyed(self, decoding: Decoding, wanted: Sequence[int]) -> NumberedFrames:
        """Decode with PyAV, and pipe to ffmpeg only for tone mapping and the user's filters.

        Versions of FFmpeg differ in the frames that they give of a damaged, cut or joined video.
        """
        probe, timeline, picture, _ = decoding
        decoded = self.decoded(decoding, wanted)
        frames = filtered(decoded, picture.filters[: picture.tone_mapping], probe.format)
        remaining = picture.filters[picture.tone_mapping :]
        if not remaining and not picture.extra_filters:
            yield from frames
            return
        full_range = probe.format.full_range if remaining else picture.colour.full_range
        tags = {"range": "pc" if full_range else "tv", "colorspace": str(picture.colour.matrix)}
        stream = ffmpeg.input(_INPUT, f="nut").filter("setparams", **tags)
        with (
            ThreadPoolExecutor(1) as thread,
            self._run("pipe:0", stream, remaining, picture) as (process, _),
        ):
            feeding = thread.submit(_write_pipe, process, frames, timeline, probe.origin)
            count = yield from _numbered(_read_pipe(process), wanted)
            feeding.result()
        if count != len(wanted):
            raise TimelineMismatch

    def _pass(self, decoding: Decoding, wanted: Sequence[int]) -> NumberedFrames:
        probe, timeline, picture, threads = decoding
        seek = _seek_point(probe, timeline, wanted[0])
        stream = self._input(probe, threads, seek)
        if timeline.pts:
            # A deinterlacer halves the time base.
            keys = [timeline.pts[number] * (2 if picture.deinterlace else 1) for number in wanted]
        else:
            keys = list(wanted)
        if picture.deinterlace:
            stream = stream.filter("scale", probe.format.width, probe.format.height)
            stream = stream.filter(picture.deinterlace[0], **picture.deinterlace[1])
        stream = stream.filter("select", _is_one_of("pts" if timeline.pts else "n", keys))
        stops_early = bool(timeline.pts and probe.can_restart)
        output = {"frames:v": len(wanted)} if stops_early else {}
        url = file_url(str(probe.video))
        with self._run(url, stream, picture.filters, picture, **output) as (process, log):
            count = yield from _numbered(_read_pipe(process), wanted)
        if count != len(wanted) or not all(probe.format.has_shape(*size) for size in log.sizes):
            raise TimelineMismatch
        _check_timeline(timeline, log, wanted, whole=not stops_early, sought=seek is not None)


def _numbered(
    frames: Iterator[av.VideoFrame], wanted: Sequence[int]
) -> Generator[tuple[int, av.VideoFrame], None, int]:
    """Pair the frames in order with the numbers in `wanted`, and return how many frames came."""
    count = 0
    for count, frame in enumerate(frames, start=1):
        if count <= len(wanted):
            yield wanted[count - 1], frame
    return count


def _seek_point(probe: Probe, timeline: Timeline, number: int) -> float | None:
    if not (timeline.pts and probe.can_restart) or number <= SEEK_DISTANCE:
        return None
    packets = probe.clock.packets
    keyframe = runs_of_packets(packets, {timeline.pts[number]})[0].start
    # A second early, for demuxers that seek by dts or land between keyframes.
    seconds = float(packets.pts[keyframe] * packets.time_base) - 1
    return seconds if keyframe and seconds > 0 else None


def _check_timeline(
    timeline: Timeline, log: Log, wanted: Sequence[int], *, whole: bool, sought: bool
) -> None:
    if log.damaged_later or (log.damaged_at_start and not sought):
        raise TimelineMismatch
    if whole and len(log.stamps) != len(timeline.ticks):
        raise TimelineMismatch
    if timeline.pts:
        expected = timeline.pts[wanted[0] : wanted[-1] + 1]
        first = bisect_left(log.stamps, expected[0])
        if log.stamps[first : first + len(expected)] != expected:
            raise TimelineMismatch


def _write_pipe(
    process: "subprocess.Popen[bytes]", frames: NumberedFrames, timeline: Timeline, origin: float
) -> None:
    """Send raw, timestamped frames to ffmpeg's stdin. A failure shows in its exit status."""
    assert process.stdin
    with (
        suppress(BrokenPipeError),
        process.stdin,
        closing(frames),
        av.open(process.stdin, "w", format="nut") as container,
    ):
        stream = container.add_stream("rawvideo")
        stream.time_base = stream.codec_context.time_base = timeline.time_base
        for number, frame in frames:
            if not stream.codec_context.is_open:
                stream.width, stream.height = frame.width, frame.height
                stream.pix_fmt = frame.format.name
            start = max(0, round(origin / timeline.time_base))
            frame.pts, frame.time_base = start + timeline.ticks[number], timeline.time_base
            container.mux(stream.encode(frame))


def _read_pipe(process: "subprocess.Popen[bytes]") -> Iterator[av.VideoFrame]:
    pipe = process.stdout
    assert pipe
    # If ffmpeg fails, the pipe is empty or cut short. Callers check exit status and frame count.
    with suppress(av.FFmpegError), av.open(pipe, "r", format="yuv4mpegpipe") as container:
        container.streams.video[0].codec_context.thread_count = 1
        yield from container.decode(video=0)
    pipe.close()
