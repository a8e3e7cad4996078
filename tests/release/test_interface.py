"""Programs written against the release keep working: whatever it offered is still there."""

import json
from pathlib import Path

import pytest
from release import interface

import vidprep

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())
# The release's compress took these through **settings, so its signature does not show them.
SETTINGS = {
    "size": 64, "max_pixels": None, "multiple": 4, "crop": True, "fps": 2, "min_frames": 1,
    "max_frames": 9, "gop": 2, "crf": 20.5, "preset": "fast", "fast_decode": False,
    "keep_audio": True, "keep_names": True, "square_pixels": True, "deinterlace": True,
    "tonemap": False, "vf": None, "jobs": 1, "engine": "libav", "ffmpeg": None, "hwaccel": None,
    "shard": (0, 1), "list": None, "column": None, "start_column": None, "end_column": None,
    "chunk": None, "copy_other": True, "strict": True, "overwrite": True, "dry_run": True,
    "max_failures": "1%", "max_memory": "2GB", "stall_timeout": 60, "scheduler": None,
}  # fmt: skip


def assert_nothing_is_gone(part, present):
    gone = {name: set(members) - set(present[name]) for name, members in RELEASED[part].items()}
    assert {name: members for name, members in gone.items() if members} == {}


def test_the_flags():
    assert_nothing_is_gone("flags", interface.flags())


def test_the_python_names():
    assert_nothing_is_gone("python", interface.python_names())


@pytest.mark.needs("jinja2", "matplotlib")
def test_the_json_fields(tmp_path):
    assert_nothing_is_gone("json", interface.json_fields(tmp_path))


@pytest.mark.parametrize("left_out", [False, True])
def test_the_settings_of_compress(corpus, out, left_out):
    settings = dict.fromkeys(SETTINGS) | {"dry_run": True} if left_out else SETTINGS
    assert vidprep.compress(corpus / "src", out, **settings).pending == 3
