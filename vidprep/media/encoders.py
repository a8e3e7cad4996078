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
    """H.264 from x264, with closed GOPs of one length and no B-frames."""

    codec: ClassVar[str] = "h264"
    implementation: ClassVar[str] = "libx264"
    pixel_format: ClassVar[str] = "yuv420p"

    gop: int
    crf: int | float
    preset: str
    fast_decode: bool
    tune_for: str

    def options(self) -> dict[str, str]:
        parameters: dict[str, object] = {
            "keyint": self.gop,
            "scenecut": 0,
            "bframes": 0,
            "open-gop": 0,
            "force-cfr": 1,
            "cpu-independent": 1,
        }
        tunes = {"tune": "psnr,fastdecode" if self.fast_decode else "psnr"}
        if self.tune_for == "model":
            tunes = {}
            parameters |= _FOR_A_MODEL | (_FAST_DECODE if self.fast_decode else {})

        return {
            "preset": self.preset,
            **tunes,
            "crf": str(self.crf),
            "a53cc": "0",
            "x264-params": ":".join(f"{key}={value}" for key, value in parameters.items()),
        }

    def transform(self) -> Encode:
        step = cast(Encode, {"op": "encode", "codec": self.codec, **asdict(self)})
        if self.tune_for == "psnr":  # The first release's records have no such field.
            del step["tune_for"]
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


def encoder_for(recipe: Recipe) -> Encoder:
    if recipe.codec == "mjpeg":
        return MotionJpeg(recipe.qscale)
    return X264(recipe.gop, recipe.crf, recipe.x264_preset, recipe.fast_decode, recipe.tune_for)
