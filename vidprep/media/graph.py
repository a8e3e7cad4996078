"""FFmpeg filter graphs applied to decoded frames, through PyAV."""

from collections.abc import Iterator, Sequence
from itertools import islice

import av
from av.filter import Graph

from vidprep.media.container import check_size
from vidprep.media.decode import NumberedFrames
from vidprep.media.picture import Filter, SourceFormat, letterbox


def drain(graph: Graph) -> Iterator[av.VideoFrame | av.AudioFrame]:
    while True:
        try:
            yield graph.pull()
        except (av.BlockingIOError, av.EOFError):
            return


def _build(frame: av.VideoFrame, filters: Sequence[Filter], first: SourceFormat | None) -> Graph:
    check_size(frame.width, frame.height)
    if first and not first.has_shape(frame.width, frame.height):
        filters = [*letterbox(first), *filters]
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base="1/1",
        colorspace=str(int(frame.colorspace)),
        range=str(int(frame.color_range)),
    )
    chain = [graph.add(name, **options) for name, options in filters]
    graph.link_nodes(source, *chain, graph.add("buffersink")).configure()
    return graph


def filtered(
    frames: NumberedFrames, filters: Sequence[Filter], first: SourceFormat | None = None
) -> NumberedFrames:
    """Pass numbered frames through FFmpeg filters, rebuilding the graph if their format changes.

    A frame whose aspect ratio differs from that of the format `first` is letterboxed beforehand.
    """
    numbers: list[int] = []
    graph, graph_layout = None, None

    def results(graph: Graph) -> NumberedFrames:
        for result in islice(drain(graph), len(numbers)):  # Pulling from an empty graph is slow.
            assert isinstance(result, av.VideoFrame)
            yield numbers.pop(0), result

    for number, frame in frames:
        layout = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range
        if graph is None or layout != graph_layout:
            if graph is not None:
                graph.push(None)
                yield from results(graph)
            graph, graph_layout = _build(frame, filters, first), layout
        numbers.append(number)
        frame.pts = number
        graph.push(frame)
        yield from results(graph)
    if graph is not None:
        graph.push(None)
        yield from results(graph)
