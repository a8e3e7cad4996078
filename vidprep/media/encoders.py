"""An encoder is a value that tells the writer which codec to use, and with which settings.

To add a codec, write a class like X264, and choose it in `encoder_for` by a new recipe key.
"""

from dataclasses import asdict, dataclass
from typing import ClassVar, Protocol

from vidprep.media.description import Transform
from vidprep.recipe import Recipe


class Encoder(Protocol):
    """The writer needs only this much of a codec."""

    codec: ClassVar[str]
    """The manifest calls the codec by this name."""
    implementation: ClassVar[str]
    """FFmpeg calls the encoder by this name."""
    pixel_format: ClassVar[str]

    def options(self) -> dict[str, str]:
        """Return the options with which FFmpeg opens the encoder."""

    def transform(self) -> Transform:
        """Return the `encode` step for the output's record."""


@dataclass(frozen=True)
class X264:
    """X264 encodes H.264 with closed GOPs of one length and no B-frames."""

    codec: ClassVar[str] = "h264"
    implementation: ClassVar[str] = "libx264"
    pixel_format: ClassVar[str] = "yuv420p"

    gop: int
    crf: int | float
    preset: str
    fast_decode: bool

    def options(self) -> dict[str, str]:
        parameters = {
            "keyint": self.gop,
            "scenecut": 0,
            "bframes": 0,
            "open-gop": 0,
            "force-cfr": 1,
            "cpu-independent": 1,
        }
        return {
            "preset": self.preset,
            # Models want the source's pixels, not the grain that flatters a human eye.
            "tune": "psnr,fastdecode" if self.fast_decode else "psnr",
            "crf": str(self.crf),
            "a53cc": "0",
            "x264-params": ":".join(f"{key}={value}" for key, value in parameters.items()),
        }

    def transform(self) -> Transform:
        return {"op": "encode", "codec": self.codec, **asdict(self)}


def encoder_for(recipe: Recipe) -> Encoder:
    return X264(recipe.gop, recipe.crf, recipe.x264_preset, recipe.fast_decode)
