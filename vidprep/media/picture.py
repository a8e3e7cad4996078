"""The choice of the filter chain that turns a source's frames into an output's."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from vidprep.media.description import Resize, Transform
from vidprep.media.sizes import Size, plan_sizes
from vidprep.recipe import Recipe

if TYPE_CHECKING:
    import av

Filter: TypeAlias = tuple[str, dict[str, str]]

# Code points of ITU-T H.273.
_BT709, _UNSPECIFIED, _JPEG_MATRIX, _BT601 = 1, 2, 5, 6
_HDR_TRANSFERS = {16: "smpte2084", 18: "arib-std-b67"}
_MATRICES = {1: "bt709", 2: "bt601", 4: "fcc", 5: "bt601", 6: "bt601", 7: "smpte240m", 9: "bt2020"}
_RESERVED, _LOG_TRANSFERS = (0, 3), (9, 10)
_YCGCO, _BT2020, _BT2020_CONSTANT_LUMINANCE = 8, 9, 10
# Without accurate_rnd and bitexact, the result depends on the processor.
_SCALER = "bicubic+accurate_rnd+bitexact"


class Orientation(NamedTuple):
    """The flips that turn the stored picture into the shown one, applied in this order."""

    transpose: bool = False
    hflip: bool = False
    vflip: bool = False


# Each orientation as (clockwise degrees, whether a left-right mirror follows).
_TURNS = {
    Orientation(False, False, False): (0, False),
    Orientation(True, True, False): (90, False),
    Orientation(False, True, True): (180, False),
    Orientation(True, False, True): (270, False),
    Orientation(False, True, False): (0, True),
    Orientation(True, False, False): (90, True),
    Orientation(False, False, True): (180, True),
    Orientation(True, True, True): (270, True),
}


@dataclass(frozen=True)
class SourceFormat:
    """The size, pixel format, colours and orientation of a source's first picture, as stored."""

    width: int
    height: int
    pixel_format: str
    model: Literal["yuv", "rgb", "grey"]
    bits: int
    full_range: bool
    matrix: int
    primaries: int
    transfer: int
    pixel_aspect: Fraction
    orientation: Orientation
    interlaced: bool

    def has_shape(self, width: int, height: int) -> bool:
        """Tell whether a frame of this size has this format's aspect ratio, within 3%."""
        return abs(width * self.height - height * self.width) <= 0.03 * height * self.width


class Colour(NamedTuple):
    full_range: bool
    matrix: int
    primaries: int
    transfer: int


@dataclass(frozen=True)
class Picture:
    """The size and colours of an output's frames, and the filters that make them."""

    width: int
    height: int
    pixel_aspect: Fraction
    colour: Colour
    deinterlace: Filter | None
    """The deinterlacing filter, if any. It needs each frame's neighbours, so it runs first."""
    filters: tuple[Filter, ...]
    tone_mapping: int
    """Index of the first tone-mapping filter, or `len(filters)` if there is none."""
    extra_filters: str | None
    transforms: tuple[Transform, ...]
    warnings: tuple[str, ...]


def readable_matrix(matrix: int) -> int:
    """Replace a colour matrix that newer readers refuse with the one that older readers use."""
    if matrix == _BT2020_CONSTANT_LUMINANCE:
        return _BT2020
    return matrix if matrix in _MATRICES else _UNSPECIFIED


def convertible(frame: "av.VideoFrame") -> "av.VideoFrame":
    """Replace the colour tags that FFmpeg's scaler refuses in a frame, and return that frame."""
    if frame.colorspace >= _YCGCO:
        frame.colorspace = readable_matrix(frame.colorspace)
    if frame.color_trc in _LOG_TRANSFERS:
        frame.color_trc = _UNSPECIFIED
    return frame


def _colour(source_format: SourceFormat) -> Colour:
    """Return a source's colour tags, without any that would make a reader refuse the output."""
    primaries, transfer = source_format.primaries, source_format.transfer
    primaries = _UNSPECIFIED if primaries in _RESERVED else primaries
    transfer = _UNSPECIFIED if transfer in _RESERVED + _LOG_TRANSFERS else transfer
    if source_format.model == "yuv":
        matrix = readable_matrix(source_format.matrix)
        return Colour(source_format.full_range, matrix, primaries, transfer)
    # BT.601 is what a reader assumes if it ignores tags, so RGB and grey sources get it.
    return Colour(False, _BT601, primaries, transfer)


def _for_codec(colour: Colour, codec: str) -> Colour:
    """Return `colour` unchanged, or for mjpeg as full-range BT.601, which JPEG readers assume."""
    return colour._replace(full_range=True, matrix=_JPEG_MATRIX) if codec == "mjpeg" else colour


def _untagging(source_format: SourceFormat) -> Filter:
    """Return a filter that clears the colour and field tags that FFmpeg's scaler may refuse."""
    tags = {"color_primaries": "unknown", "color_trc": "unknown", "field_mode": "prog"}
    if source_format.model == "yuv" and source_format.matrix not in _MATRICES:
        is_bt2020 = readable_matrix(source_format.matrix) == _BT2020
        tags["colorspace"] = "bt2020nc" if is_bt2020 else "unknown"
    return "setparams", tags


def _scaling(size: tuple[int, int], before: Colour, after: Colour) -> list[Filter]:
    scale = {"w": str(size[0]), "h": str(size[1]), "flags": _SCALER}
    old, new = (_MATRICES.get(colour.matrix, "bt601") for colour in (before, after))
    result = {"out_range": "pc" if after.full_range else "tv", "out_color_matrix": new}
    if old == new:
        return [("scale", scale | result)]
    # A change of matrix goes through planar RGB, which keeps full colour resolution.
    return [
        ("scale", scale),
        ("format", {"pix_fmts": "gbrp"}),
        ("scale", {"flags": _SCALER, **result}),
    ]


def _tone_mapping(source_format: SourceFormat, colour: Colour) -> list[Filter]:
    source = {
        "color_trc": _HDR_TRANSFERS[source_format.transfer],
        "color_primaries": "bt709" if source_format.primaries == _BT709 else "bt2020",
        "colorspace": "bt709" if source_format.matrix == _BT709 else "bt2020nc",
    }
    matrix = "bt709" if colour.matrix == _BT709 else "470bg"
    return [
        ("setparams", source),
        ("zscale", {"t": "linear", "npl": "100"}),
        ("format", {"pix_fmts": "gbrpf32le"}),
        ("zscale", {"p": "bt709"}),
        ("tonemap", {"tonemap": "hable", "desat": "0"}),
        ("zscale", {"t": "bt709", "m": matrix, "r": "pc" if colour.full_range else "tv"}),
    ]


def recoloured(picture: Picture, codec: str) -> Picture:
    """Return a Picture whose filters only convert this one's frames to `codec`'s colours."""
    colour, filters = _for_codec(picture.colour, codec), []
    if colour != picture.colour:
        filters = _scaling((picture.width, picture.height), picture.colour, colour)
    return replace(picture, colour=colour, filters=(*filters, ("format", {"pix_fmts": "yuv420p"})))


def letterbox(source_format: SourceFormat) -> list[Filter]:
    """Return the filters that scale any frame to fit `source_format`'s size, with black bars."""
    size = {"w": str(source_format.width), "h": str(source_format.height)}
    fit = {"force_original_aspect_ratio": "decrease", "force_divisible_by": "2", "flags": _SCALER}
    return [("scale", size | fit), ("pad", size | {"x": "(ow-iw)/2", "y": "(oh-ih)/2"})]


def _resizing(size: Size) -> Filter:
    return "scale", {"w": str(size[0]), "h": str(size[1]), "flags": _SCALER}


def _centred(op: Literal["crop", "pad"], inner: Size, outer: Size) -> tuple[Filter, Resize]:
    """Return the filter and the transform that crop `outer` to `inner`, or pad the other way."""
    width, height = inner if op == "crop" else outer
    x, y = ((whole - part) // 2 for whole, part in zip(outer, inner, strict=True))
    box = {"w": str(width), "h": str(height), "x": str(x), "y": str(y)}
    if op == "crop":
        box["exact"] = "1"
    return (op, box), {"op": op, "width": width, "height": height, "x": x, "y": y}


def plan_picture(source_format: SourceFormat, recipe: Recipe, frames: int = 1) -> Picture:
    """Choose an output's size, colours and filters. Its `frames` frames share `total_pixels`."""
    filters: list[Filter] = []
    transforms: list[Transform] = []
    deinterlace: Filter | None = None
    if recipe.deinterlace and source_format.interlaced:
        deinterlace = ("bwdif", {"mode": "send_frame", "deint": "interlaced"})
        transforms.append({"op": "deinterlace"})

    aspect = source_format.pixel_aspect if recipe.square_pixels else Fraction(1)
    if aspect != 1:
        transforms.append({"op": "square_pixels", "pixel_aspect": str(aspect)})
    whole = source_format.width, source_format.height
    is_turned = source_format.orientation.transpose
    kept, scaled, size = plan_sizes(whole, aspect, recipe, frames, is_turned=is_turned)
    if kept != whole:
        crop, step = _centred("crop", kept, whole)
        # The scale does nothing until the source changes its size midway.
        filters += [_resizing(whole), crop]
        transforms.append(step)
    if scaled != kept:
        transforms.append({"op": "scale", "width": scaled[0], "height": scaled[1]})
    if scaled != size:  # Before any change of colours, so that the bars stay black.
        pad, step = _centred("pad", scaled, size)
        filters += [_resizing(scaled), pad]
        transforms.append(step)

    colour = _colour(source_format)
    is_hdr = source_format.transfer in _HDR_TRANSFERS
    maps_tones = is_hdr and recipe.tonemap
    scaled_colour = colour if maps_tones else _for_codec(colour, recipe.codec)
    filters = [_untagging(source_format), *filters, *_scaling(size, colour, scaled_colour)]

    tone_mapping = len(filters) if maps_tones else None
    if maps_tones:
        colour = _for_codec(Colour(False, _BT709, _BT709, _BT709), recipe.codec)
        filters += _tone_mapping(source_format, colour)
        transforms.append({"op": "tonemap", "from": _HDR_TRANSFERS[source_format.transfer]})
    elif scaled_colour != colour:
        colour = scaled_colour
        transforms.append({"op": "colour", "matrix": "bt601", "range": "full"})
    filters.append(("format", {"pix_fmts": "yuv420p"}))
    if recipe.codec == "mjpeg":  # The encoder would copy an ICC profile into each frame.
        filters.append(("sidedata", {"mode": "delete", "type": "ICC_PROFILE"}))
    if source_format.pixel_format not in ("yuv420p", "yuvj420p"):
        transforms.append({"op": "format", "from": source_format.pixel_format, "to": "yuv420p"})

    pixel_aspect = source_format.pixel_aspect / aspect
    if is_turned:
        filters.append(("transpose", {"dir": "cclock_flip"}))
        size, pixel_aspect = (size[1], size[0]), 1 / pixel_aspect
    filters += [
        (flip, {}) for flip in ("hflip", "vflip") if getattr(source_format.orientation, flip)
    ]
    degrees, mirrored = _TURNS[source_format.orientation]
    if degrees:
        transforms.append({"op": "rotate", "clockwise": degrees})
    if mirrored:
        transforms.append({"op": "mirror"})
    if recipe.vf:
        transforms.append({"op": "vf", "filters": recipe.vf})

    warnings = {
        "hdr": is_hdr and not recipe.tonemap,
        "enlarged": bool(recipe.shape) and scaled[0] > kept[0] and scaled[1] > kept[1],
        "interlaced": source_format.interlaced and not deinterlace,
        "depth-reduced": source_format.model == "grey" and source_format.bits > 8,
    }
    return Picture(
        *size,
        pixel_aspect=pixel_aspect,
        colour=colour,
        deinterlace=deinterlace,
        filters=tuple(filters),
        tone_mapping=tone_mapping or len(filters),
        extra_filters=recipe.vf,
        transforms=tuple(transforms),
        warnings=tuple(name for name, applies in warnings.items() if applies),
    )
