"""The encoders: values that tell the writer which codec to use, and with which settings.

To add a codec, write a class like X264, choose it in `encoder_for`, and list it in recipe.py.
"""

from dataclasses import asdict, dataclass
from typing import ClassVar, Protocol, cast

from vidprep.media.description import Encode
from vidprep.recipe import Recipe

# Models notice blocks, flat areas that lose their texture, and wrong colours. PSNR hardly does.
_FOR_A_MODEL = {
    "aq-mode": 1,
    "deblock": "0,0",
    "chroma-qp-offset": -3,
    # The quickest presets lack these two, which save a third of a GOP's bytes at no cost.
    "mbtree": 1,
    "rc-lookahead": 10,
}
_SKIPPABLE = {
    # No frame refers to these B-frames, so a reader may skip any of them.
    "b-adapt": 0,
    "b-pyramid": "none",
    # These keep decoding and encoding about as cheap as without B-frames.
    "weightb": 0,
    "direct": "none",
    "partitions": "i8x8",
    # x264 starves frames that nothing refers to, but a model looks at each frame alone.
    "mbtree": 0,
    "pbratio": 1.2,
    "ipratio": 1.7,
    "qcomp": 0.7,
    "deadzone-inter": 10,
}
_SKIPPABLE_CRF_SHIFT = 2.1
"""With these settings, raising the CRF by this much keeps size and quality about the same."""
_FAST_DECODE = {"cabac": 0, "weightp": 0}


class Encoder(Protocol):
    """The interface of a video encoder: its names, its FFmpeg options and its manifest entry."""

    codec: ClassVar[str]
    """The codec's name in the manifest."""
    implementation: ClassVar[str]
    """The name of FFmpeg's encoder."""
    pixel_format: ClassVar[str]

    def options(self) -> dict[str, str]:
        """Return the options with which FFmpeg opens the encoder."""

    def transform(self) -> Encode:
        """Return the codec and its settings, as the `encode` transform of a manifest record."""


@dataclass(frozen=True)
class X264:
    """H.264 from x264, with closed GOPs of one length."""

    codec: ClassVar[str] = "h264"
    implementation: ClassVar[str] = "libx264"
    pixel_format: ClassVar[str] = "yuv420p"

    gop: int
    crf: int | float
    preset: str
    fast_decode: bool
    tune_for: str
    b_frames: int

    def options(self) -> dict[str, str]:
        parameters: dict[str, object] = {
            "keyint": self.gop,
            "scenecut": 0,
            "bframes": self.b_frames,
            "open-gop": 0,
            "force-cfr": 1,
            "cpu-independent": 1,
        }
        tunes = {"tune": "psnr,fastdecode" if self.fast_decode else "psnr"}
        if self.tune_for == "model":
            tunes = {}
            parameters |= _FOR_A_MODEL | (_FAST_DECODE if self.fast_decode else {})
        crf = self.crf
        if self.b_frames:
            parameters |= _SKIPPABLE
            crf = min(51, round(crf + _SKIPPABLE_CRF_SHIFT, 3))
        return {
            "preset": self.preset,
            **tunes,
            "crf": str(crf),
            "a53cc": "0",
            "x264-params": ":".join(f"{key}={value}" for key, value in parameters.items()),
        }

    def transform(self) -> Encode:
        step = cast(Encode, {"op": "encode", "codec": self.codec, **asdict(self)})
        if self.tune_for == "psnr":  # Records omit the default, so that old and new ones match.
            del step["tune_for"]
        if not self.b_frames:
            del step["b_frames"]
        return step


@dataclass(frozen=True)
class MotionJpeg:
    """Motion JPEG: each frame is a JPEG picture, with one quantiser throughout."""

    codec: ClassVar[str] = "mjpeg"
    implementation: ClassVar[str] = "mjpeg"
    pixel_format: ClassVar[str] = "yuv420p"

    qscale: int

    def options(self) -> dict[str, str]:
        return {
            "qmin": str(self.qscale),
            "qmax": str(self.qscale),
            "flags": "+bitexact",
            # Without these two, the result depends on the processor.
            "dct": "int",
            "idct": "simple",
        }

    def transform(self) -> Encode:
        return {"op": "encode", "codec": self.codec, "qscale": self.qscale}


def encoder_for(recipe: Recipe, *, is_variable_rate: bool = False) -> Encoder:
    if recipe.codec == "mjpeg":
        return MotionJpeg(recipe.qscale)
    # B-frames lie between two other frames of a GOP. At a variable rate, readers would take
    # a wrong duration and mean rate from the reordered timestamps.
    b_frames = 0 if is_variable_rate else min(recipe.b_frames, max(0, recipe.gop - 2))
    return X264(
        recipe.gop, recipe.crf, recipe.x264_preset, recipe.fast_decode, recipe.tune_for, b_frames
    )
