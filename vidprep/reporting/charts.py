"""Charts and frames drawn as data URLs, so that the report's page needs no other file."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from PIL import Image

from vidprep.verification.fidelity.metrics import Pixels

_BEFORE, _AFTER, _INK = "#98a2b3", "#0f766e", "#475467"
_COMMONEST = 6
_LONGEST_SIDE = 448


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _chart(height: float, draw: Callable[[Any], None]) -> str:
    figure = Figure(figsize=(3.4, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_BEFORE)
    axes.tick_params(which="both", length=0, labelcolor=_INK, labelsize=9)
    draw(axes)
    file = io.BytesIO()
    figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})
    return _data_url("svg+xml", file.getvalue())


def _bars(rows: Sequence[tuple[str, float, str]], colours: Sequence[str], height: float) -> str:
    """Return a bar chart as an SVG data URL. Each row is a name, a value and the bar's label."""

    def draw(axes: Any) -> None:
        names, values, labels = zip(*rows, strict=True)
        bars = axes.barh(range(len(rows)), values, color=colours, height=0.7)
        axes.bar_label(bars, labels, padding=4, fontsize=9, color=_INK)
        axes.set_yticks(range(len(rows)), names)
        axes.set(xlim=(0, max(values) * 1.4 or 1), xticks=[])
        axes.set_ylim(max(len(rows), 2) - 0.5, -0.5)
        axes.spines["bottom"].set_visible(False)

    return _chart(height, draw)


def before_and_after(before: float, after: float, spell: Callable[[float], str]) -> str:
    rows = [("before", before, spell(before)), ("after", after, spell(after))]
    return _bars(rows, [_BEFORE, _AFTER], 0.9)


def commonest(named: Mapping[str, int]) -> str:
    counts = Counter(named)
    top = [(name, count) for name, count in counts.most_common(_COMMONEST) if name != "other"]
    if rest := counts.total() - sum(count for _, count in top):
        top.append(("other", rest))
    return _bars(
        [(name, count, f"{count:,}") for name, count in top],
        [_BEFORE],
        0.3 + 0.25 * max(2, len(top)),
    )


def histogram(values: Sequence[float], unit: str, *, of_sources: bool = False) -> str:
    numbers = np.maximum(np.asarray(values, float), 0.01)
    low, high = numbers.min(), numbers.max()
    is_wide = of_sources and high > 20 * low
    edges = np.geomspace(low, high, 25) if is_wide else np.histogram_bin_edges(numbers, 24)

    def draw(axes: Any) -> None:
        counts, _ = np.histogram(numbers, edges)
        colour = _BEFORE if of_sources else _AFTER
        axes.bar(edges[:-1], counts, np.diff(edges) * 0.9, align="edge", color=colour)
        if is_wide:
            axes.set_xscale("log")
            axes.xaxis.set(major_locator=LogLocator(), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axes.set_xlabel(unit, fontsize=9, color=_INK)

    return _chart(2.05, draw)


def frame(pixels: Pixels) -> str:
    """Return a frame as a high-quality JPEG data URL, at most 448 pixels on its long side."""
    image = Image.fromarray(np.ascontiguousarray(pixels))
    scale = min(1, _LONGEST_SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    file = io.BytesIO()
    image.resize(size, Image.Resampling.BICUBIC).save(file, "JPEG", quality=95, subsampling=0)
    return _data_url("jpeg", file.getvalue())
