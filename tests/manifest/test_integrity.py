"""The merged journal and manifest.jsonl each heal from the other."""

import shutil

import pytest
from helpers import copies, run, run_json

import vidprep

DAMAGE = {
    "emptied": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "altered": lambda data: data.replace(b"b.mp4", b"z.mp4"),
}


@pytest.fixture(scope="module")
def lived_in(clip, tmp_path_factory):
    """A corpus with a side file, and a record whose source is gone and so cannot be redone."""
    root = tmp_path_factory.mktemp("integrity")
    copies(clip, root / "src", "a.mp4", "b.mp4", "a.txt")
    vidprep.compress(root / "src", root / "out", copy_other=True)
    (root / "src/b.mp4").unlink()
    return root


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", [".vidprep-base-*", "manifest.jsonl"])
def test_a_rerun_repairs_either_and_redoes_nothing(lived_in, out, pattern, damage):
    (path,) = shutil.copytree(lived_in / "out", out).glob(pattern)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [record.source for record in vidprep.Manifest(out)] == ["a.mp4", "b.mp4"]
    words = ("compress", lived_in / "src", "-o", out, "--copy-other")
    done = run(*words)
    assert (
        "0 compressed, 1 already done" in done.stdout and f"{path.name} is damaged" in done.stderr
    )
    for name in (".vidprep-base-*", "manifest.jsonl"):
        assert len(list(out.glob(name))) == 1
    assert (out / "manifest.jsonl").read_bytes() == (lived_in / "out/manifest.jsonl").read_bytes()
    assert run(*words).stderr == "" and run_json("status", out)["done"] == 2
