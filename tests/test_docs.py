"""The recipes in docs/datasets.md, run as they stand; and what the docs must list."""

import json
import re
import shlex
import subprocess

import pytest
from helpers import ROOT, contents, copies, run
from videos import make

from vidprep.recipe import KEYS

RECIPES = dict(re.findall(r"### (.*)\n\n```sh\n([^`]*)", (ROOT / "docs/datasets.md").read_text()))


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def follow(title, files=()):
        for name, text in dict(files).items():
            (tmp_path / name).write_text(text)
        for line in RECIPES[title].splitlines():
            run(*shlex.split(line)[1:])
        return lambda name: (tmp_path / name).read_text()

    return follow


def test_msrvtt(follow, clip, tmp_path):
    copies(clip, tmp_path / "MSRVTT/videos", "video0.mp4", "video9770.mp4")
    table = "key,vid_key,video_id,sentence\nret0,msr9770,video9770,a person connects something\n"
    read = follow("MSR-VTT with CLIP4Clip", {"MSRVTT_JSFUSION_test.csv": table})
    assert (
        list(contents(tmp_path / "msrvtt_small")) == ["video9770.mp4"]
        and read("test_small.csv") == table
    )


def test_kinetics(follow, clip, tmp_path):
    copies(clip, tmp_path / "k400/train", "air drumming/-x_000003_000013.mkv")
    table = "label,youtube_id,time_start,time_end,split\nair drumming,-x,3,13,train\n"
    files = {
        "train.csv": table + "abseiling,gone,0,10,train\n",
        "train_list.txt": "air drumming/-x_000003_000013.mkv 1\n",
    }
    read = follow("Kinetics with mmaction2", files)
    assert read("train_small.csv") == table
    assert read("train_list_small.txt") == "air drumming/-x_000003_000013.mp4 1\n"


def test_ego4d(follow, tmp_path):
    make(tmp_path / "ego4d/full_scale/uid.mp4", frames=16, fps=1)
    follow("Ego4D chunks")
    assert sorted(contents(tmp_path / "ego4d_chunks")) == ["uid.mp4/0.mp4", "uid.mp4/15.mp4"]


def test_vlm(follow, clip, tmp_path):
    copies(clip, tmp_path / "vlm/videos", "a/b.webm")
    read = follow(
        "VLM fine-tuning JSON", {"conversations.json": '[{"id": "1", "video": "a/b.webm"}]'}
    )
    assert json.loads(read("conversations_small.json")) == [{"id": "1", "video": "a/b.mp4"}]


def test_epic_kitchens(follow, clip, tmp_path):
    copies(clip, tmp_path / "epic", "P01/videos/P01_01.MP4")
    head = "narration_id,participant_id,video_id,start_frame,stop_frame\nP01_01_0,P01,P01_01,"
    read = follow("EPIC-Kitchens frame numbers", {"EPIC_100_train.csv": head + "8,22\n"})
    assert read("epic_small.csv") == head + "3,7\n"


def test_webdataset(follow, clip, tmp_path):
    (copies(clip, tmp_path / "shards", "0.webm") / "0.txt").write_text("a caption")
    subprocess.run(
        ["tar", "cf", "s.tar", "--remove-files", "0.webm", "0.txt"], cwd="shards", check=True
    )
    follow("WebDataset")
    assert (
        subprocess.check_output(["tar", "tf", "new_shards/shard-000000.tar"])
        == b"s/0.mp4\ns/0.txt\n"
    )


@pytest.mark.needs("lmdb")
def test_clipbert(follow, clip, tmp_path):
    import lmdb

    (tmp_path / "vis_db").mkdir()
    with lmdb.open("vis_db/msrvtt") as database, database.begin(write=True) as writing:
        writing.put(b"video0", clip.read_bytes())
    follow("ClipBERT's LMDB")
    with lmdb.open("vis_db/msrvtt_small", readonly=True) as database, database.begin() as reading:
        assert reading.get(b"video0") == (tmp_path / "db_small/video0.mp4").read_bytes()


def test_every_failure_kind_and_recipe_key_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "vidprep").rglob("*.py"))
    kinds = set(re.findall(r'(?:VideoError\(|Problem\([\w.]+,)\s*"([a-z-]+)"', source)) - {
        "misread"
    }
    limits, manual = ((ROOT / f"docs/{page}.md").read_text() for page in ("limits", "compress"))
    assert len(kinds) > 15 and [kind for kind in kinds if f"`{kind}`" not in limits] == []
    assert [key for key in KEYS if f"`{key}`" not in manual] == []
