"""A recipe in plain words, for the summaries that commands print."""

from collections.abc import Mapping
from typing import Any

from vidprep.recipe import Recipe

_SPACINGS = {
    "middles": "from the middles of equal parts",
    "starts": "from the starts of equal parts",
    "first-to-last": "from the first to the last",
}
_EXTRAS = {
    "crop": "the centre square",
    "square_pixels": "square pixels",
    "deinterlace": "deinterlaced",
    "tonemap": "tone-mapped",
    "vf": "through the filters {}",
    "snap": "snapped to keyframes within {} s",
    "clip_frames": "in clips of {} frames",
    "keep_audio": "with sound",
    "keep_names": "under the sources' names",
}


def _picture(keys: Mapping[str, Any]) -> str:
    if keys["shape"]:
        return " or ".join(keys["shape"].split(",")) + (", padded" if keys["fit"] == "pad" else "")
    if keys["loader"] and keys["min_pixels"]:
        return f"sized for {keys['loader']}"
    if keys["max_pixels"]:
        return f"up to {keys['max_pixels']:,} pixels"
    return "the sources' size" if keys["size"] == "source" else f"short side up to {keys['size']}"


def _frames(keys: Mapping[str, Any]) -> str:
    if keys["fps"] in ("source", "even"):
        return "every frame" + (", evenly timed" if keys["fps"] == "even" else "")
    words = f"{keys['num_frames']} frames" if keys["num_frames"] else f"{keys['fps']} fps"
    if keys["spacing"] in _SPACINGS:
        words += f" {_SPACINGS[keys['spacing']]}"
    if keys["max_frames"]:
        return f"{words} ({keys['min_frames'] or 1} to {keys['max_frames']} frames)"
    return f"{words} ({keys['min_frames']} frames at least)" if keys["min_frames"] else words


def recipe_in_words(settings: Mapping[str, Any]) -> str:
    """Describe what a recipe does, as in "short side up to 224, 3 fps, H.264 at CRF 21, GOP 1"."""
    keys = {**Recipe().as_dict(), **settings}
    codec = f"H.264 at CRF {keys['crf']}, GOP {keys['gop']}"
    if keys["b_frames"] and keys["gop"] > 2:
        codec += " with B-frames"
    if keys["codec"] == "mjpeg":
        codec = f"Motion JPEG at quality {keys['qscale']}"
    extras = (words.format(keys[key]) for key, words in _EXTRAS.items() if keys[key])
    return ", ".join([_picture(keys), _frames(keys), codec, *extras])
