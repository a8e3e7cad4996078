"""The rewriting of a LeRobot dataset's meta/info.json, which describes each camera's videos."""

import json
from contextlib import suppress
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.formats import decode_text
from vidprep.manifest.records import Record
from vidprep.media.description import by_operation
from vidprep.settings import option


def read_info(data: bytes) -> dict[str, Any] | None:
    """Return the document if it is LeRobot's info.json."""
    with suppress(ValueError, RecursionError):
        info = json.loads(decode_text(data)[0]) if b"codebase_version" in data else None
        if isinstance(info, dict) and "video_path" in info:
            return info if isinstance(info.get("features"), dict) else None
    return None


def _check_usable(record: Record) -> None:
    if record.error:
        raise UsageError(f"{record.source} has no output, and LeRobot needs every video")
    if record.source_frames or record.span:
        advice = f"use {option('fps', 'source')}"
        raise UsageError(f"{record.output} lacks frames that LeRobot needs; {advice}")


def update_info(info: dict[str, Any], manifest: list[Record]) -> int:
    """Describe the outputs in each camera's entry, and return how many cameras have outputs."""
    cameras = 0
    for key, feature in info["features"].items():
        if not isinstance(feature, dict) or feature.get("dtype") != "video":
            continue
        records = [record for record in manifest if f"/{key}/" in f"/{record.source_name}"]
        for record in records:
            _check_usable(record)
        formats = {(r.after.height, r.after.width, r.after.codec) for r in records if r.after}
        if len(formats) > 1:
            raise UsageError(f"the videos of {key} differ in size or codec")
        if not formats:  # The camera's videos were excluded.
            continue
        ((height, width, codec),) = formats
        names = feature.get("names") or ("height", "width", "channels")
        sides, new = zip(names, feature["shape"], strict=False), {"height": height, "width": width}
        feature["shape"] = [new.get(name, old) for name, old in sides]
        steps = by_operation(records[0].transforms)
        encoding = steps.get("encode", {"op": "encode", "codec": codec})
        facts = {
            "video.height": height,
            "video.width": width,
            "video.codec": codec,
            "video.pix_fmt": "yuvj420p" if codec == "mjpeg" else "yuv420p",
            # LeRobot builds an encoder from these, to split or delete episodes.
            "video.g": encoding.get("gop"),
            "video.crf": encoding.get("crf"),
            "video.preset": encoding.get("preset"),
            "video.fast_decode": int(encoding.get("fast_decode", False)),
            "video.extra_options": {},
            "has_audio": "audio" in steps,
        }
        for details in filter(None, (feature.get("info"), feature.get("video_info"))):
            details.update({name: value for name, value in facts.items() if name in details})
        cameras += 1
    return cameras
