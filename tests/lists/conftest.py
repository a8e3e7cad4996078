import shutil

import pytest
from helpers import copies
from videos import make

import vidprep

IDS = ["a", "b", "c", "1", "2", "007", "intro", "warmup", "video", "outro", "café"]


@pytest.fixture(scope="session")
def named(tmp_path_factory):
    """A corpus of 8-second videos of 240 frames, some with names that look like other things."""
    root = tmp_path_factory.mktemp("named")
    video = make(root / "video.mp4", frames=240)
    vidprep.compress(copies(video, root / "src", *(f"{n}.mp4" for n in IDS)), root / "out", size=64)
    return root


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.fixture
def items(named, saved):
    """Return the items of a list in `Clips`, each as its id and then a dict of its fields."""

    def read(name, text, **settings):
        clips = vidprep.Clips(
            named / "out", list=saved(name, text), sampler="uniform:1", **settings
        )
        return [(item["source"][:-4], dict(list(item.items())[3:])) for item in clips]

    return read


@pytest.fixture
def selected(named, saved, tmp_path):
    """Return the ids that a list selects, after checking that all commands agree about them."""

    def select(name, text, **settings):
        file, out = saved(name, text), shutil.copytree(named / "out", tmp_path / f"out-{name}")
        plan = vidprep.compress(
            named / "src", tmp_path / "new", list=file, dry_run=True, **settings
        )
        assert plan.failure_examples == {}
        ids = sorted(source[:-4] for source, _ in plan.planned)
        assert vidprep.remap(out, file, tmp_path / f"new-{name}", **settings).dropped == 0
        vidprep.prune(out, list=file, max_delete=10, **settings)
        assert sorted(path.stem for path in out.glob("*.mp4")) == ids
        return ids

    return select
