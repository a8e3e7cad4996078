"""A bare profile name means the newest revision for a new OUT, and its own for an existing one."""

import json

import pytest
from helpers import contents, counts, run

import vidprep


def made_with(out):
    return json.loads((out / "vidprep.json").read_text())["profile"]


@pytest.mark.parametrize(("profile", "due"), [(None, "clip4clip@2"), ("compact", "compact@2")])
def test_a_new_corpus_gets_the_newest_revision(clip, out, profile, due):
    assert vidprep.compress(clip, out, profile=profile).profile == made_with(out) == due
    assert f"from {due}" in run("status", out).stdout


@pytest.mark.parametrize("is_from_the_release", [False, True])
@pytest.mark.parametrize("again", [{"profile": "clip4clip"}, {}, {"overwrite": True}], ids=str)
def test_a_bare_name_resumes_an_older_revision(clip, out, again, is_from_the_release):
    vidprep.compress(clip, out, profile="clip4clip@1", size=64)
    if is_from_the_release:
        header = json.loads((out / "vidprep.json").read_text())
        del header["profile"]
        (out / "vidprep.json").write_text(json.dumps(header))
    assert counts(vidprep.compress(clip, out, size=64, **again)) == (0, 1, 0)
    vidprep.compress(clip, out, size=96, overwrite=True)
    assert vidprep.compress(clip, out, profile="clip4clip", size=96).profile == "clip4clip@1"


def test_a_revision_changes_only_when_it_is_named_with_overwrite(clip, out):
    vidprep.compress(clip, out, profile="clip4clip@1")
    before = contents(out)
    with pytest.raises(vidprep.UsageError, match="another recipe"):
        vidprep.compress(clip, out, profile="clip4clip@2")
    assert vidprep.compress(clip, out, profile="clip4clip@2", overwrite=True).compressed == 1
    assert contents(out) != before
    assert counts(vidprep.compress(clip, out, profile="clip4clip")) == (0, 1, 0)


def test_a_key_that_a_file_leaves_out_means_what_it_meant_in_the_release(clip, tmp_path):
    (profile := tmp_path / "mine.toml").write_text("size = 224\n")
    vidprep.compress(clip, tmp_path / "file", profile=profile)
    vidprep.compress(clip, tmp_path / "first", profile="clip4clip@1")
    assert contents(tmp_path / "file") == contents(tmp_path / "first")
    assert vidprep.compress(clip, tmp_path / "file", overwrite=True).profile == "mine.toml"


def test_an_unknown_revision_is_refused_with_those_that_exist(clip, out):
    with pytest.raises(vidprep.UsageError, match=r"unknown profile 'compact@9'.*compact@2"):
        vidprep.compress(clip, out, profile="compact@9")


@pytest.mark.parametrize(
    ("first", "due"), [("clip4clip@1", "compact@1"), ("faithful", "compact@2")]
)
def test_another_name_keeps_an_older_corpus_at_its_revision(clip, out, first, due):
    vidprep.compress(clip, out, profile=first)
    assert vidprep.compress(clip, out, profile="compact", overwrite=True).profile == due
