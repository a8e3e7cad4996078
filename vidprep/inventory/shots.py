"""Shot detection, with PySceneDetect's detectors on frames that vidprep decodes."""

from itertools import pairwise

import cv2
from av.video.reformatter import VideoReformatter
from scenedetect import FrameTimecode, detectors

from vidprep.media.decode import every_frame
from vidprep.media.description import Span
from vidprep.media.picture import convertible
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline

_LONG_SIDE = 256  # The size to which PySceneDetect itself scales frames.


def find_shots(source: Probe, timeline: Timeline, detector_name: str) -> list[Span]:
    """Return each shot's span, from the start of its first frame to the end of its last."""
    cv2.setNumThreads(0)
    # The default min_scene_len hides a cut soon after another, and a clip would then cross it.
    detector = getattr(detectors, f"{detector_name.title()}Detector")(min_scene_len=1)
    whole = source.format.width, source.format.height
    width, height = (max(2, round(side * min(1, _LONG_SIDE / max(whole)))) for side in whole)
    converter, cuts, rate = VideoReformatter(), [], float(timeline.fps)
    moment = FrameTimecode(0, rate)
    for number, frame in every_frame(source, timeline):
        small = converter.reformat(convertible(frame), width, height, "bgr24", threads=1)
        moment = FrameTimecode(number, rate)
        cuts += detector.process_frame(moment, small.to_ndarray())
    numbers = {cut.frame_num for cut in (*cuts, *detector.post_process(moment))}
    starts = [timeline.ticks[n] * timeline.time_base for n in numbers if n < len(timeline.ticks)]
    # Milliseconds suffice: read from a list, such a time selects the same frame.
    edges = sorted({float(round(time, 3)) for time in (0, *starts, timeline.duration)})
    return list(pairwise(edges)) or [(0.0, 0.001)]
