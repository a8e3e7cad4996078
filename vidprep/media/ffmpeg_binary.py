"""Runs the user's ffmpeg program, parses its log, and tests its features before a run."""

import re
import shutil
import subprocess
import tempfile
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

from vidprep import heartbeat
from vidprep.errors import UsageError, cause
from vidprep.media.container import is_damage
from vidprep.media.packets import NO_STAMP
from vidprep.settings import option

LOG_FLAGS = ("-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info")
_FRAME = re.compile(r"\[showinfo@decoded @ \w+\] \[info\] n: *\d+ pts: *(\S+).* s:(\d+)x(\d+)")
_LEVEL = re.compile(r"(?:\[[^\]]* @ \w+\] )*\[(error|fatal|panic|warning)\] (.*)")
_NO_HARDWARE = "Failed setup for format"
_TRIAL_SECONDS = 60
_TRIAL_FRAMES = 6


@dataclass
class Log:
    """The timestamps and sizes of decoded frames, and the errors, that an ffmpeg process logged."""

    stamps: "array[int]" = field(default_factory=lambda: array("q"))
    sizes: set[tuple[int, int]] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)
    damaged_at_start: bool = False
    damaged_later: bool = False

    def read(self, stream: IO[bytes]) -> None:
        for raw in stream:
            line = raw.decode(errors="replace").rstrip()
            if frame := _FRAME.match(line):
                heartbeat.beat()
                self.stamps.append(NO_STAMP if frame[1] == "NOPTS" else int(frame[1]))
                self.sizes.add((int(frame[2]), int(frame[3])))
            elif _NO_HARDWARE in line:
                if not self.stamps:  # ffmpeg falls back to software, so these errors are harmless.
                    self.errors, self.damaged_at_start = [], False
            elif (message := _LEVEL.match(line)) and is_damage(message[2]):
                if message[1] == "warning" and "corrupt decoded frame" not in message[2]:
                    continue
                self.errors = [*self.errors, message[2]][:3]
                self.damaged_later |= bool(self.stamps)
                self.damaged_at_start |= not self.stamps


@contextmanager
def running(
    arguments: Sequence[str], script: IO[str]
) -> Iterator[tuple["subprocess.Popen[bytes]", Log]]:
    """Start ffmpeg, and yield the process and its Log, which is complete after the block."""
    log = Log()
    with subprocess.Popen(
        arguments,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[script.fileno()],
    ) as process:
        reader = threading.Thread(target=log.read, args=(process.stderr,), daemon=True)
        try:
            reader.start()
            yield process, log
            process.wait()
        finally:
            process.kill()
            if reader.is_alive():
                reader.join()


@dataclass(frozen=True)
class Binary:
    """An ffmpeg program's path and version, with the flags that differ between versions."""

    path: str
    version: str
    script_flag: str
    """The ffmpeg flag that reads a filter graph from a file. It was renamed in ffmpeg 7."""
    passthrough_flag: str
    """The ffmpeg flag that passes timestamps through: `-fps_mode`, or before 5.1 `-vsync`."""
    crops_by_container: bool
    """Whether this ffmpeg applies a container's crop metadata by default, as 7.1 does."""


def _run(path: str, *arguments: str, stdin: bytes = b"") -> tuple[bytes, str | None]:
    """Run ffmpeg, and return its output and, if it failed, its error message."""
    try:
        done = subprocess.run(
            [path, "-v", "error", *arguments],
            input=stdin,
            capture_output=True,
            timeout=_TRIAL_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"cannot run {path}: {cause(error)}") from None
    lines = done.stderr.decode(errors="replace").strip().splitlines()[:3]
    failure = re.sub(r"\[[^\]]* @ \w+\] ", "", "; ".join(lines)) or f"exit {done.returncode}"
    return done.stdout, failure if done.returncode else None


def find_binary(name: str | None, *, vf: str | None, tonemap: bool, hwaccel: str | None) -> Binary:
    """Find ffmpeg and try these settings on a test clip. Raise UsageError if either fails."""
    path = shutil.which(name or "ffmpeg")
    if path is None:
        where = f"{name} is not a program" if name else "there is no ffmpeg on PATH"
        raise UsageError(f"the ffmpeg engine needs a binary, but {where}; see {option('ffmpeg')}")
    version = re.match(rb"ffmpeg version (\S+)", _run(path, "-version")[0])
    if not version:
        raise UsageError(f"{path} is not ffmpeg: `-version` printed no ffmpeg version")
    manual = _run(path, "-h", "long")[0]
    passthrough = "-fps_mode" if b"-fps_mode" in manual else "-vsync"
    clip = b"YUV4MPEG2 W640 H480 F3:1\n" + (b"FRAME\n" + bytes(460800)) * _TRIAL_FRAMES

    def trial(*arguments: str) -> tuple[bytes, str | None]:
        source = ("-filter_threads", "1", "-f", "yuv4mpegpipe", "-i", "-")
        return _run(
            path, *source, *arguments, passthrough, "passthrough", "-f", "framecrc", "-", stdin=clip
        )

    with tempfile.NamedTemporaryFile("w") as script:
        script.write("null")
        script.flush()
        is_modern = not trial("-/filter_complex", script.name)[1]
    if tonemap and trial("-vf", "zscale=w=64:h=64")[1]:
        raise UsageError(f"tonemap needs the zscale filter, which {path} was built without")
    if vf:
        listing, failure = trial("-vf", vf)
        if failure:
            raise UsageError(f"ffmpeg refuses the filters {vf!r}: {failure}")
        if len(re.findall(rb"^0,", listing, re.MULTILINE)) != _TRIAL_FRAMES:
            raise UsageError(f"the filters {vf!r} add or drop frames; set the rate with fps")
    if hwaccel:
        methods = ["auto", *_run(path, "-hwaccels")[0].decode(errors="replace").split()[3:]]
        if hwaccel not in methods:
            raise UsageError(f"unknown hwaccel {hwaccel!r}; {path} offers: {', '.join(methods)}")
        if hwaccel != "auto" and (failure := trial("-init_hw_device", hwaccel)[1]):
            raise UsageError(f"hwaccel {hwaccel!r} does not work on this machine: {failure}")
    script_flag = "-/filter_complex" if is_modern else "-filter_complex_script"
    return Binary(
        path,
        version[1].decode(errors="replace"),
        script_flag,
        passthrough,
        b"-apply_cropping" in manual,
    )
