"""Names on storage that ignores letter case, and in locales other than UTF-8."""

import os
import subprocess
import sys

import pytest
from helpers import archive, contents, copies, kinds, packed, run
from published import write
from videos import make, numbers

import vidprep


@pytest.mark.slow
@pytest.mark.needs("asyncssh", "paramiko")
@pytest.mark.parametrize("shards", [1, 3])
def test_two_names_that_out_takes_for_one_are_a_conflict(src, out, tmp_path, shards):
    from sftp_server import serving

    first, second = (make(tmp_path / f"{n}.mp4", first=n).read_bytes() for n in (100, 200))
    twins = {"Dog/1.mp4": first, "dog/1.mp4": second, "A.avi": first, "a.mp4": second}
    write(src, twins | {"dog/1.txt": b"of the second"} if shards == 1 else twins)
    archive(src / "x.tar", twins)
    with serving(tmp_path, ignore_case=True) as url:
        for shard in [*range(shards)] * 2:
            flags = "--shard", f"{shard}/{shards}", "--copy-other", "--max-failures", 9
            run("compress", src, "-o", f"{url}/out", *flags, prefix=[])
    done = {each.output: each.source for each in vidprep.Manifest(out) if each.output}
    assert [*kinds(out).values()].count("name-conflict") == 4 and done.keys() == contents(
        out
    ).keys()
    for output, source in done.items():
        assert numbers(out / output)[0] == (
            100 if twins[source.removeprefix("x.tar/")] is first else 200
        )


@pytest.fixture
def ignoring_case(tmp_path):
    from sftp_server import serving

    with serving(tmp_path, ignore_case=True) as url:
        yield url


@pytest.mark.slow
@pytest.mark.needs("asyncssh", "paramiko")
def test_a_folder_may_be_renamed_to_another_case(clip, src, out, ignoring_case):
    copies(clip, src, "Dog/1.mp4", "cat/1.mp4")
    places = f"{ignoring_case}/src", f"{ignoring_case}/out"
    run("compress", places[0], "-o", places[1], prefix=[])
    (src / "Dog").rename(src / "dog")
    run("prune", places[1], "--source", places[0], prefix=[])
    run("compress", places[0], "-o", places[1], prefix=[])
    assert sorted(map(str.lower, contents(out))) == ["cat/1.mp4", "dog/1.mp4"] == sorted(kinds(out))


@pytest.mark.slow
@pytest.mark.needs("asyncssh", "paramiko")
def test_a_kept_tar_never_replaces_its_twin(clip, src, out, ignoring_case):
    for name in ("A", "a"):
        archive(src / f"{name}.tar", {f"{name}.mp4": clip.read_bytes()})
    flags = "--keep-archives", "--overwrite"
    run("compress", src, "-o", f"{ignoring_case}/out", *flags, prefix=[], status=1)
    assert [*packed(out)] == [each.output[6:] for each in vidprep.Manifest(out) if each.output]
    assert len(packed(out)) == 1


@pytest.mark.slow
@pytest.mark.needs("asyncssh", "paramiko")
def test_prune_spares_a_file_that_has_two_records(clip, src, out, ignoring_case):
    vidprep.compress(copies(clip, src, "A.mp4", "a.mp4"), out)
    (out / "A.mp4").unlink()  # As an earlier release left it.
    (src / "A.mp4").unlink()
    run("prune", f"{ignoring_case}/out", prefix=[])
    assert [*contents(out)] == ["a.mp4"] == [*kinds(out)]


def test_names_that_differ_in_case_are_two_on_other_storage(clip, src, out):
    assert vidprep.compress(copies(clip, src, "Dog/1.mp4", "dog/1.mp4"), out).compressed == 2


@pytest.fixture(params=["ascii", "latin-1"])
def other_locale(request, tmp_path):
    name = "C"
    if request.param == "latin-1":
        name = "de_DE.ISO-8859-1"
        subprocess.run(
            ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / name], check=True
        )
    settings = {
        "LC_ALL": name,
        "LOCPATH": str(tmp_path),
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
    }
    return os.environ | settings


_IN_PYTHON = """
import sys, vidprep
assert sys.getfilesystemencoding() != "utf-8"
src, out, listed = sys.argv[1:]
print(vidprep.compress(src, out, list=listed, copy_other=True).compressed)
print(vidprep.scan(src, sample=1).videos)
manifest = vidprep.Manifest(out)
print(sum(len(vidprep.read_frames(manifest.path(each), [0])) for each in manifest))
print(len([*vidprep.Clips(out, list=listed)]), vidprep.remap(out, listed, out + ".txt").rows)
print(vidprep.verify(out, frames=1).ok, vidprep.status(out).vanished, vidprep.prune(out).outputs)
print(vidprep.pack(out, out + "-packed").videos)
"""


def test_names_are_utf_8_in_any_locale(clip, tmp_path, other_locale):
    src, names = tmp_path / "vidéos", ["café/猫.avi", "é.tar/犬.mp4", "é.zip/犬.mp4"]
    write(copies(clip, src, names[0]), {"café/猫.txt": b"cat", "一.txt": "\n".join(names).encode()})
    for name in ("é.tar", "é.zip"):
        archive(src / name, {"犬.mp4": clip.read_bytes()})
    outs = [tmp_path / f"sortie-é{n}" for n in range(2)]
    command = [sys.executable, "-c", _IN_PYTHON, src, outs[0], src / "一.txt"]
    said = subprocess.check_output(command, env=other_locale, text=True)
    assert said.split() == ["3", "3", "3", "3", "3", "True", "0", "[]", "3"]
    said = run("compress", src, "-o", outs[1], "--exclude", "café", env=other_locale).stdout
    assert "2 compressed" in said and "sortie-é1" in said
    assert [*kinds(outs[0])] == names and "café/猫.txt" in contents(outs[0])
    assert vidprep.compress(src, outs[0]).skipped == 3 and vidprep.status(outs[0]).source == str(
        src
    )
