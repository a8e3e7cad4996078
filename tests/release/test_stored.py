"""What users stored with a release opens whole, and resumes with nothing redone."""

import hashlib
import json
import os
import shlex
import shutil
from pathlib import Path

import msgspec
import pytest
from helpers import contents, run, run_json
from release.stored import COMMANDS, MTIME, SEGMENTS, compress_words

import vidprep

STORED = Path(__file__).parent
pytestmark = pytest.mark.needs("pyarrow")
each_corpus = pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in COMMANDS for name in COMMANDS[release]]
)


@pytest.fixture(autouse=True)
def working_copy(release, tmp_path, monkeypatch):
    shutil.copytree(STORED / release, tmp_path / "corpora")
    monkeypatch.chdir(tmp_path / "corpora")
    for path in Path().rglob("*"):
        os.utime(path, (MTIME, MTIME))


def stored_records(release, name):
    """Read the release's records with no code of vidprep's."""
    out = STORED / release / "out" / name
    (path,) = out.glob(".vidprep-open-*" if name == "killed" else "manifest.jsonl")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def stored_outputs(release, name):
    return [record["output"] for record in stored_records(release, name) if record["output"]]


def source_of(release, name):
    return shlex.split(COMMANDS[release][name])[0]


def assert_manifest_holds(release, name):
    manifest = vidprep.Manifest(f"out/{name}")
    for stored in stored_records(release, name):
        record = manifest.get(stored["source"], stored["span"])
        assert json.loads(msgspec.json.encode(record)).items() >= stored.items()
    return manifest


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("format1", "0e75f8dabcb26884"),
        ("0.2", "1449b2e08e38c762"),
        ("0.3", "a9e65c17b9bc2844"),
        ("0.1-edited", "f2d45b730e2b8d55"),
    ],
)
def test_the_stored_files_are_as_the_release_left_them(release, expected):
    paths = sorted(path for path in Path().rglob("*") if path.is_file())
    digest = hashlib.sha256()
    for path in paths:
        digest.update(str(path).encode() + path.read_bytes())
    assert digest.hexdigest()[:16] == expected


@each_corpus
def test_manifest_gives_every_field_of_every_record(release, name):
    manifest = assert_manifest_holds(release, name)
    assert len(manifest) == len(stored_records(release, name))
    for record in manifest:
        if record.status == "ok":
            last = record.after.frames - 1
            shown = manifest.source_frame(record.source, last, span=record.span)
            assert shown == (record.source_frames or range(last + 1))[last]
            assert vidprep.read_frames(manifest.path(record), [last]).shape[0] == 1


@each_corpus
def test_clips_reads_every_output(release, name):
    if name == "kept":
        with pytest.raises(vidprep.UsageError, match="compressed tar"):
            vidprep.Clips("out/kept")
        return
    sources = [item["source"] for item in vidprep.Clips(f"out/{name}", sampler="uniform:2")]
    assert sources == [each["source"] for each in stored_records(release, name) if each["output"]]


@each_corpus
def test_status_counts_every_record(release, name):
    status = run_json("status", f"out/{name}")
    done = len(stored_outputs(release, name))
    assert (status["done"], status["failed"]) == (done, len(stored_records(release, name)) - done)
    assert (status["outdated"], status["unfinished_runs"]) == (0, name == "killed")
    header = json.loads((STORED / release / "out" / name / "vidprep.json").read_text())
    assert status["recipe"].items() >= header["recipe"].items()


@each_corpus
def test_verify_compares_every_output(release, name):
    result = vidprep.verify(f"out/{name}", source=source_of(release, name), frames=2, min_psnr=25)
    assert [(video.output, video.problems) for video in result.videos if video.psnr] == [
        (output, []) for output in stored_outputs(release, name)
    ]
    # The killed run published b.mp4 and did not live to record it.
    assert result.stray == (["b.mp4"] if name == "killed" else [])


@each_corpus
def test_remap_finds_every_output(release, name):
    listed, flags = Path("cuts.csv"), shlex.split(SEGMENTS)[2:]
    if name != "segments":
        listed, flags = Path("videos.txt"), []
        sources = dict.fromkeys(record["source"] for record in stored_records(release, name))
        listed.write_text("".join(f"{source}\n" for source in sources))
    words = ("remap", f"out/{name}", listed, "-o", new := Path(f"new-{listed}"), *flags)
    if name == "chunks":
        assert "split into chunks" in run(*words, status=2).stderr
        return
    run(*words)
    names = [line.partition(",")[0] for line in new.read_text().splitlines()]
    if name == "segments":
        assert names.pop(0) == "path"
    assert names == stored_outputs(release, name)


@each_corpus
def test_the_command_that_made_it_redoes_nothing(release, name):
    out, outputs = Path("out", name), stored_outputs(release, name)
    before = contents(out)
    result = run_json(*compress_words(release, name))
    assert (result["skipped"], result["copied"]) == (len(outputs), 0)
    assert result["compressed"] == (2 if name == "killed" else 0)
    assert result["failed"] == (1 if name == "failed" else 0)
    for file in before.keys() - ({"b.mp4"} if name == "killed" else set()):
        assert (contents(out)[file], (out / file).stat().st_mtime) == (before[file], MTIME)
    if name != "failed":  # Its failure is tried again, and so has a new record.
        assert_manifest_holds(release, name)
    assert run_json("status", out)["unfinished_runs"] == 0


@pytest.mark.parametrize("release", ["0.2"])
def test_scan_knows_a_finished_corpus(release):
    shutil.move("out/whole", "src_compressed")
    assert "is already in" in run("scan", "src", "--sample", 0).stdout
