"""This engine decodes and filters with the user's ffmpeg.

The frames come back through a pipe, so both engines share one encoder, muxer and check.
"""

import signal
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

import av
import ffmpeg

from vidprep.errors import ProcessRefused, VideoError
from vidprep.media.container import DEMUXERS, file_url
from vidprep.media.decode import SEEK_DISTANCE, NumberedFrames, TimelineMismatch, runs_of_packets
from vidprep.media.ffmpeg_binary import LOG_FLAGS, Binary, Log, running
from vidprep.media.packets import NO_STAMP
from vidprep.media.picture import Picture
from vidprep.media.probe import Probe
from vidprep.media.timeline import IGNORED, Survey, Timeline

# Put in afterwards: ffmpeg-python would escape the one, and takes only UTF-8 for the other.
_EXTRA_FILTERS, _INPUT = "extra_filters_go_here", "the_input_goes_here"


def _is_one_of(variable: str, values: Sequence[int]) -> str:
    """Return an ffmpeg expression that tests for these values, as a tree of even stretches."""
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
class FfmpegEngine:
    binary: Binary
    hwaccel: str | None = None

    def _decoded(self, probe: Probe, threads: int, seek: float | None = None) -> Any:
        options: dict[str, Any] = {
            "f": probe.demuxer,
            "format_whitelist": DEMUXERS,
            "protocol_whitelist": "file",
            "threads": threads,
            "noautorotate": None,
            "reinit_filter": 0,  # A new graph would count its frames from 0 again.
        }
        if self.hwaccel:
            options["hwaccel"] = self.hwaccel
        if seek is not None:
            options |= {"ss": f"{seek:.6f}", "seek_timestamp": 1, "noaccurate_seek": None}
        source = ffmpeg.input(_INPUT, **options)[str(probe.stream)]
        return source.filter("showinfo@decoded", checksum=0)

    @contextmanager
    def _run(
        self, probe: Probe, stream: Any, extra_filters: str | None = None, **output: Any
    ) -> Iterator[tuple[IO[bytes], Log]]:
        stream = stream.filter("settb", "1/25").filter("setpts", "N")
        output |= {self.binary.passthrough_flag[1:]: "passthrough", "threads": 1}
        arguments: list[str] = stream.output("pipe:", **output).get_args()
        assert isinstance(probe.video, str)
        arguments[arguments.index(_INPUT)] = file_url(probe.video)
        at = arguments.index("-filter_complex")
        # In a file, because a long video's graph can outgrow a command line.
        with tempfile.TemporaryFile("w+") as script:
            script.write(arguments[at + 1].replace(_EXTRA_FILTERS, extra_filters or "null"))
            script.seek(0)
            arguments[at : at + 2] = [self.binary.script_flag, "pipe:0"]
            flags = [*LOG_FLAGS, "-copyts", "-filter_complex_threads", "1", "-max_error_rate", "1"]
            with running([self.binary.path, *flags, *arguments], script) as (process, log):
                assert process.stdout
                yield process.stdout, log
        if process.returncode:
            said = "; ".join(log.errors) or f"exit status {process.returncode}"
            if "Resource temporarily unavailable" in said:
                raise ProcessRefused(said)
            if -process.returncode in (signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT):
                raise VideoError("crashed", f"ffmpeg died of signal {-process.returncode}")
            raise VideoError("ffmpeg-failed", f"ffmpeg {self.binary.version} failed: {said}")

    def survey(self, probe: Probe) -> Survey:
        stream = self._decoded(probe, 1).filter("scale", 16, 16, flags="neighbor")
        with self._run(probe, stream, f="null") as (_, log):
            pass
        stamps: Sequence[int] = log.stamps
        slots = None if probe.clock.packets.reliable_pts() else probe.clock.slots()
        if slots and isinstance(slots[0], range):  # ffmpeg made these up.
            stamps = [NO_STAMP] * len(stamps)
        at_start = log.damaged_at_start and "no-leading-keyframe" not in probe.warnings
        return Survey(stamps, [0] * len(stamps), at_start or log.damaged_later)

    def pictures(
        self,
        probe: Probe,
        timeline: Timeline,
        wanted: Sequence[int],
        picture: Picture,
        threads: int,
    ) -> NumberedFrames:
        starts = [0]
        if timeline.pts and probe.can_restart:
            gaps = enumerate(pairwise(wanted), start=1)
            starts += [at for at, (before, after) in gaps if after - before > SEEK_DISTANCE]
        for start, stop in pairwise([*starts, len(wanted)]):
            yield from self._pass(probe, timeline, wanted[start:stop], picture, threads)

    def _pass(
        self,
        probe: Probe,
        timeline: Timeline,
        wanted: Sequence[int],
        picture: Picture,
        threads: int,
    ) -> NumberedFrames:
        seek = _seek_point(probe, timeline, wanted[0])
        stream = self._decoded(probe, threads, seek)
        if timeline.pts:
            # A deinterlacer halves the time base.
            keys = [timeline.pts[number] * (2 if picture.deinterlace else 1) for number in wanted]
        else:
            order = {n: at for at, n in enumerate(timeline.decoded) if n != IGNORED}
            keys = [order[number] for number in wanted]
        if picture.deinterlace:
            source_format = probe.format
            stream = stream.filter("scale", source_format.width, source_format.height)
            stream = stream.filter(picture.deinterlace[0], **picture.deinterlace[1])
        stream = stream.filter("select", _is_one_of("pts" if timeline.pts else "n", keys))
        for name, options in picture.filters:
            stream = stream.filter(name, **options)
        if picture.extra_filters:
            stream = stream.filter(_EXTRA_FILTERS)
            full_range = "pc" if picture.colour.full_range else "tv"
            stream = stream.filter("scale", "trunc(iw/2)*2", "trunc(ih/2)*2", out_range=full_range)
            stream = stream.filter("format", "yuv420p")
        output: dict[str, Any] = {"f": "yuv4mpegpipe"}
        stops_early = timeline.surveyed or (timeline.pts and probe.can_restart)
        if stops_early:
            output["frames:v"] = len(wanted)
        count = 0
        with self._run(probe, stream, picture.extra_filters, **output) as (pipe, log):
            for count, frame in enumerate(_read_pipe(pipe), start=1):
                if count <= len(wanted):
                    yield wanted[count - 1], frame
        if count != len(wanted):
            raise TimelineMismatch
        if not timeline.surveyed:
            _check_timeline(timeline, log, wanted, whole=not stops_early, sought=seek is not None)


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


def _read_pipe(pipe: IO[bytes]) -> Iterator[av.VideoFrame]:
    # If ffmpeg fails, the pipe is empty or torn; its exit status and the count tell.
    with suppress(av.FFmpegError), av.open(pipe, "r", format="yuv4mpegpipe") as container:
        container.streams.video[0].codec_context.thread_count = 1
        yield from container.decode(video=0)
    pipe.close()
