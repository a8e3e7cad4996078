"""A wrong setting raises before any work."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, run

import vidprep
from vidprep.cli.compress import command
from vidprep.compression.options import OPTIONS
from vidprep.recipe import KEYS


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"profile": "clip4"}, "choose from: action, clip4clip, compact, faithful"),
        ({"size": 223}, "size must be an even number"),
        ({"size": 224, "max_pixels": 9999}, "give only one"),
        ({"fps": 0}, "fps must be 'source' or a rate"),
        ({"fps": "nan"}, "fps must be"),
        ({"crf": 52}, "crf must be from 1 to 51"),
        ({"preset": "quick"}, "preset must be auto, ultrafast"),
        ({"min_frames": 9, "max_frames": 4}, "above max_frames"),
        ({"fps": []}, "fps must be"),
        ({"dry_run": "false"}, "dry_run must be a boolean, true or false, not 'false'"),
        ({"overwrite": 0}, "overwrite must be a boolean"),
        ({"list": b"a.csv"}, "list must be a path"),
        ({"list": False}, "list must be a path"),
        ({"list": "a.csv", "column": 1.5}, "column must be a name"),
        ({"list": "a.csv", "delimiter": "&&"}, "delimiter must be one character"),
        ({"list": "a.csv", "encoding": "klingon"}, "encoding must be the name"),
        ({"stall_timeout": "60"}, "stall_timeout must be from 0.001"),
        ({"profile": 3}, "profile must be"),
        ({"progress": True}, "progress must be a function"),
        ({"jobs": 0}, "jobs must be"),
        ({"engine": "gst"}, "engine must be libav or ffmpeg"),
        ({"tonemap": True}, "needs the ffmpeg engine"),
        ({"shard": "4/4"}, "from 0 to N-1"),
        ({"max_failures": "many"}, "count or a percentage"),
        ({"max_memory": "lots"}, "a size such as"),
        ({"column": "id"}, "add `list`"),
        ({"chunk": 15, "fps": "source"}, "needs a fixed fps"),
        ({"chunk": 15, "fps": 29.97}, "whole frames"),
    ],
)
def test_a_bad_setting_raises_before_any_work(corpus, out, settings, message):
    with pytest.raises(vidprep.UsageError, match=message):
        vidprep.compress(corpus / "src", out, **settings)
    assert not out.exists()


@pytest.mark.parametrize(
    ("function", "settings"),
    [
        (vidprep.verify, {"min_psnr": "high"}),
        (vidprep.verify, {"seed": []}),
        (vidprep.verify, {"source": 3}),
        (vidprep.bench, {"sampler": 8}),
        (vidprep.bench, {"workers": 1.5}),
        (vidprep.bench, {"seconds": "9"}),
    ],
)
def test_verify_and_bench_name_a_wrong_type(corpus, function, settings):
    with pytest.raises(vidprep.UsageError, match="must be"):
        function(corpus / "out", **settings)


def test_values_from_numpy_argparse_and_config_libraries_are_taken(corpus, out):
    class Text(str):
        pass

    settings = {"shard": (np.int64(0), 1), "max_memory": 8e9, "stall_timeout": np.float64(9)}
    assert (
        vidprep.compress(Text(corpus / "src"), out, dry_run=np.bool_(True), **settings).pending == 3
    )


def test_a_message_names_flags_to_the_command_and_keywords_to_python(corpus, out):
    said = run("compress", corpus / "src", "-o", out, "--tonemap", status=2).stderr
    assert "--tonemap needs the ffmpeg engine: add --engine ffmpeg" in said
    with pytest.raises(vidprep.UsageError, match=r"`tonemap` needs .* add engine='ffmpeg'"):
        vidprep.compress(corpus / "src", out, tonemap=True)


def test_each_setting_is_a_documented_keyword_and_a_flag():
    keywords = inspect.signature(vidprep.compress).parameters
    flags = inspect.signature(command).parameters
    assert [name for name in KEYS | OPTIONS if name not in keywords or name not in flags] == []
    assert [name for name in keywords if f"  {name}: " not in vidprep.compress.__doc__] == []


@pytest.mark.slow
@pytest.mark.needs("mypy")
def test_a_type_checker_catches_a_wrong_keyword(tmp_path):
    calls = ["fps=3, crop=True, shard=(0, 2)", "fps=[]", "dry_run='false'", "sise=2"]
    program = "\n".join(["import vidprep", *(f"vidprep.compress('a', {each})" for each in calls)])
    mypy = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent"]
    mypy += ["--cache-dir", tmp_path, "-c", program]
    report = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"<string>:(\d): error", report) == ["3", "4", "5"]
