"""Comparison of an output made with `vf` against source frames that pass the same filters."""

import itertools
import math
import subprocess
import tempfile
from collections.abc import Iterator

import numpy as np

from vidprep import heartbeat
from vidprep.errors import VideoError
from vidprep.manifest.records import Done
from vidprep.verification.fidelity.case import ComparisonResult, OutputUnderTest
from vidprep.verification.fidelity.comparison import Comparison
from vidprep.verification.fidelity.framing import as_framed, in_first_shape, keeps_proportions
from vidprep.verification.fidelity.metrics import Pixels
from vidprep.verification.fidelity.reference_readers import FrameFormat, ReferenceReader

_SHIFTS = (0, -1, 1)
# A filter keeps its state across a video's chunks, so it first gets frames of earlier chunks.
_LEAD_IN_FRAMES = 64
_MATRIX_NAMES = {"BT.601": "bt601", "BT.709": "bt709", "BT.2020": "bt2020"}


def _size_before_filters(record: Done) -> tuple[int, int]:
    size = record.before.width, record.before.height
    for step in record.transforms:
        if step["op"] == "crop" or step["op"] == "scale" or step["op"] == "pad":
            size = step["width"], step["height"]
        elif step["op"] == "rotate" and step["clockwise"] % 180:
            size = size[1], size[0]
    return size


class FilteredComparison(Comparison):
    """The check of an output made with `vf`, for which ffmpeg filters the source's frames again.

    It also filters the source frames one before and one after each, so that a time shift shows.
    """

    def __init__(
        self, case: OutputUnderTest, reader: ReferenceReader, frame_format: FrameFormat
    ) -> None:
        super().__init__(case, reader, frame_format, search=False)
        assert case.record and case.recipe
        self._size = _size_before_filters(case.record)
        self._is_misshapen = not self._crop and not keeps_proportions(
            *self._size, frame_format, case.recipe
        )
        in_output = map(self._timing.due, range(len(case.sampled.times)))
        self._due = sorted({*self._timing.due_before(_LEAD_IN_FRAMES), *in_output})
        self._files = {shift: tempfile.TemporaryFile() for shift in _SHIFTS}  # noqa: SIM115
        self.wanted = {}
        for shift, due in itertools.product(_SHIFTS, self._due):
            self.wanted.setdefault(self._shifted(due, shift), []).append(shift)

    def _shifted(self, due: int, shift: int) -> int:
        return min(max(due + shift, 0), len(self._times) - 1)

    def add_source_frame(self, index: int, pixels: Pixels) -> None:
        whole = in_first_shape(pixels, self._frame_format)
        assert self._case.recipe
        fitted = as_framed(whole, self._frame_format, self._case.recipe, self._size)
        for shift in self.wanted[index]:
            self._files[shift].write(fitted.tobytes())

    def _filtered(self, shift: int) -> Iterator[Pixels]:
        assert self._case.recipe
        matrix = _MATRIX_NAMES[self._frame_format.matrix]
        levels = "pc" if self._frame_format.is_full_range else "tv"
        if self._case.recipe.codec == "mjpeg":
            matrix, levels = "bt601", "pc"
        first, last = self._times[self._due[0]], self._times[self._due[-1]]
        rate = (len(self._due) - 1) / (last - first) if last > first else 1
        chain = (
            f"settb=AVTB,setpts=PTS+{first}/TB,scale=out_color_matrix={matrix}:out_range={levels},"
            f"format=yuv420p,{self._case.recipe.vf},"
            f"scale={self._width}:{self._height}:out_range={levels},format=yuv420p,"
            f"scale=in_color_matrix={matrix}:in_range={levels},format=rgb24,setpts=N/FRAME_RATE/TB"
        )
        raw = ["-f", "rawvideo", "-pix_fmt", "rgb24"]
        source = [*raw, "-s", "{}x{}".format(*self._size), "-framerate", f"{rate:.6f}", "-i", "-"]
        command = ["ffmpeg", "-v", "quiet", "-filter_threads", "1", *source]
        command += ["-vf", chain, *raw, "-"]
        shape = self._height, self._width, 3
        with self._files[shift] as file:
            file.seek(0)
            with subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE) as process:
                assert process.stdout
                while len(data := process.stdout.read(math.prod(shape))) == math.prod(shape):
                    heartbeat.beat()
                    yield np.frombuffer(data, np.uint8).reshape(shape)
        if process.returncode:
            raise VideoError("ffmpeg-failed", "the ffmpeg on PATH refuses the recipe's filters")

    def result(self) -> ComparisonResult:
        for shift in _SHIFTS:
            for due, pixels in zip(self._due, self._filtered(shift), strict=False):
                for k in (k for k, expected in self._expected.items() if expected == due):
                    if shift == 0 or self._shifted(due, shift) != due:
                        self._measure(k, due + shift, pixels)
                        self._originals[due + shift] = pixels
        result = super().result()
        if result.problems:
            result.notes.append("vf may amplify small differences; a lower PSNR floor may suit it")
        return result
