"""The recipes in docs/reference/datasets.md, run as they stand; and what the docs must list."""

import io
import json
import os
import re
import shlex
import subprocess
import sys

import doc_examples
import pytest
from helpers import ROOT, archive, contents, copies, kinds, run
from published import images, in_parts, parquet, write
from videos import make, number_of, numbers

import vidprep
from vidprep.diagnosis.demo import demo_clips
from vidprep.recipe import KEYS

VARYING = re.compile(
    r"in [\d.]+ m?s\b|[\d.]+ [kMG]B( \(\d+%\))?|(mean|worst frame) [\d.]+|\([\d.]+ to [\d.]+ s\)"
)
"""A run's time, or a size or quality, which differ between machines and builds of the encoder."""
RECIPES = dict(
    re.findall(r"## (.*)\n\n```sh\n([^`]*)", (ROOT / "docs/reference/datasets.md").read_text())
)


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
    copies(clip, tmp_path / "MSRVTT/videos/all", "video0.mp4", "video9770.mp4")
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


def test_something_something(follow, tmp_path):
    videos = {
        f"20bn-something-something-v2/{n}.webm": make(
            tmp_path / f"{n}.webm", "-c:v libvpx-vp9 -cpu-used 8", frames=4, first=n
        ).read_bytes()
        for n in (1, 78687)
    }
    data = archive(tmp_path / "x.tar.gz", videos).read_bytes()
    write(
        tmp_path / "ssv2", in_parts(data, [f"20bn-something-something-v2-0{n}" for n in range(2)])
    )
    rows = [
        {
            "id": "1",
            "label": "holding a cup",
            "template": "Holding [something]",
            "placeholders": ["a cup"],
        }
    ]
    (tmp_path / "labels").mkdir()
    follow("Something-Something v2", {"labels/train.json": json.dumps(rows)})
    (item,) = vidprep.Clips("ssv2_small", list="labels/train.json", sampler="all")
    assert (item["template"], [*map(number_of, item["frames"])]) == (
        "Holding [something]",
        [1, 2, 3, 4],
    )


def test_jester(follow, tmp_path):
    frames = images("20bn-jester-v1/7/{:05}.jpg", [1, 2, 3]) | images(
        "20bn-jester-v1/8/{:05}.jpg", [1, 2]
    )
    data = archive(tmp_path / "x.tar.gz", frames).read_bytes()
    write(tmp_path / "jester", in_parts(data, [f"20bn-jester-v1-0{n}" for n in range(3)]))
    read = follow("Jester", {"jester-v1-train.csv": "7;Swiping Left\n8;No gesture\n"})
    assert read("train_small.csv") == "7.mp4;Swiping Left\n8.mp4;No gesture\n"
    assert numbers(tmp_path / "jester_small/20bn-jester-v1/20bn-jester-v1/7.mp4") == [1, 2, 3]


@pytest.mark.needs("pyarrow")
def test_parquet(follow, clip, tmp_path):
    rows = {"mp4": [clip.read_bytes()], "json": [{"content_parent_category": "Sports"}]}
    write(tmp_path, {"finevideo/data/train-00000-of-01357.parquet": parquet(rows)})
    follow("Hugging Face Parquet")
    (item,) = vidprep.Clips("finevideo_small", list="labels.parquet")
    assert "Sports" in str(item["json"]) and item["source"].endswith("01357.parquet/0.mp4")


def test_ego4d(follow, tmp_path):
    make(tmp_path / "ego4d/full_scale/uid.mp4", frames=16, fps=1)
    follow("Ego4D with AVION or LaViLa")
    assert sorted(contents(tmp_path / "ego4d_avion")) == ["uid.mp4/0.mp4", "uid.mp4/15.mp4"]
    assert sorted(contents(tmp_path / "ego4d_lavila")) == ["uid.mp4/0.mp4"]


def test_epic_kitchens_chunks(follow, tmp_path):
    make(tmp_path / "epic_flat/P01/P01_01.MP4", frames=16, fps=1)
    follow("EPIC-Kitchens with AVION")
    assert sorted(contents(tmp_path / "epic_chunks")) == [
        f"P01/P01_01.MP4/{n}.MP4" for n in (0, 15)
    ]
    assert vidprep.compress("epic_flat", "epic_chunks").skipped == 2


def test_didemo(follow, clip, tmp_path):
    names = ["1@N08_2_ab.", "1@N08_3_cd.mov", "bare"]
    copies(clip, tmp_path / "DiDeMo/videos", *names).joinpath("README").write_text("words")
    follow("DiDeMo with CLIP4Clip")
    assert [numbers(tmp_path / "didemo_small" / name) for name in names] == [[0, 10, 20]] * 3
    assert (
        sorted(contents(tmp_path / "didemo_small")) == names and vidprep.verify("didemo_small").ok
    )


def test_charades_sta(follow, clip, tmp_path):
    copies(clip, tmp_path / "Charades_v1", "AO8RW.mp4")
    good = [f"AO8RW 0.{n:02d} 1.0##a person, laughing, opens a.mp4 file.\n" for n in range(99)]
    read = follow(
        "Charades-STA", {"charades_sta_train.txt": "".join([*good, "AO8RW 0.9 0.2##x\n"])}
    )
    assert (
        read("clips.txt").splitlines()[50]
        == good[50].replace("AO8RW", "AO8RW.mp4/500-1000.mp4").strip()
    )
    assert kinds(tmp_path / "charades_clips")["charades_sta_train.txt, line 100"] == "bad-row"


@pytest.mark.slow
@pytest.mark.needs("datasets", "torchcodec")
def test_videofolder(follow, clip, tmp_path):
    for split in ("train", "test"):
        copies(clip, tmp_path / "clips" / split, "a.mov" if split == "train" else "b.mp4")
    copies(clip, tmp_path / "clips", "a.mov")
    tables = {
        "clips/train/metadata.csv": "file_name,text\na.mov,one\n",
        "clips/test/metadata.csv": "file_name,text\nb.mp4,two\n",
    }
    follow("Hugging Face videofolder", tables)
    script = (
        "import datasets; data = datasets.load_dataset('videofolder', data_dir='clips_small');"
        "print([(row['text'], len(row['video'])) for split in data.values() for row in split])"
    )
    offline = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    said = subprocess.check_output([sys.executable, "-c", script], env=offline, text=True)
    assert said.strip() == "[('one', 3), ('two', 3)]"


def test_lerobot(follow, tmp_path):
    cameras = "observation.images.top", "observation.depth"
    for key in cameras:
        make(tmp_path / f"robot/videos/{key}/chunk-000/file-000.mp4", "-c:v mpeg4", size=(480, 360))
    details = {"video.height": 360, "video.width": 480, "video.codec": "mpeg4", "video.fps": 30}
    details |= {
        "video.preset": 12,
        "video.crf": 30,
        "video.extra_options": {"svtav1-params": "lp=2"},
    }
    feature = {
        "dtype": "video",
        "shape": [3, 360, 480],
        "names": ["channels", "height", "width"],
        "info": details,
    }
    info = {
        "codebase_version": "v3.0",
        "video_path": "videos/...",
        "features": dict.fromkeys(cameras, feature),
    }
    (tmp_path / "robot/meta").mkdir()
    read = follow("LeRobot", {"robot/meta/info.json": json.dumps(info)})
    top, depth = json.loads(read("robot_small/meta/info.json"))["features"].values()
    assert (top["shape"], depth) == ([3, 256, 342], feature)
    changed = {"video.height": 256, "video.width": 342, "video.codec": "h264"}
    changed |= {"video.preset": "superfast", "video.crf": 21, "video.extra_options": {}}
    assert top["info"] == details | changed
    name = f"videos/{cameras[1]}/chunk-000/file-000.mp4"
    assert contents(tmp_path / "robot_small")[name] == contents(tmp_path / "robot")[name]
    again = vidprep.compress("robot", "robot_small", copy_other=True)
    assert (again.skipped, again.failed, again.stale_lists) == (1, 0, [])
    assert vidprep.verify("robot_small").ok


def test_webdataset_shard_to_shard(follow, clip, tmp_path):
    import webdataset

    (tmp_path / "shards").mkdir()
    members = {
        "9.left.webm": clip.read_bytes(),
        "9.right.mp4": clip.read_bytes(),
        "9.cls": b"7",
        "1.txt": b"x",
    }
    archive(tmp_path / "shards/s.tar", members)
    follow("WebDataset")
    first, second = webdataset.WebDataset("shards_small/s.tar", shardshuffle=False)
    assert (first["__key__"], first["cls"], second["txt"]) == ("9", b"7", b"x")
    assert [numbers(io.BytesIO(first[f"{view}.mp4"])) for view in ("left", "right")] == [
        [0, 10, 20]
    ] * 2


def test_vlm(follow, clip, tmp_path):
    copies(clip, tmp_path / "vlm/videos", "a/b.webm")
    read = follow(
        "Qwen2.5-VL and Qwen3-VL", {"conversations.json": '[{"id": "1", "video": "a/b.webm"}]'}
    )
    assert json.loads(read("conversations_small.json")) == [{"id": "1", "video": "a/b.mp4"}]


@pytest.mark.needs("scenedetect")
def test_wan(follow, tmp_path):
    make(tmp_path / "films/a.mp4", frames=26, fps=5)
    make(tmp_path / "films/short.mp4", frames=5, scene=1)
    read = follow("Wan with Musubi Tuner", {"films/a.txt": "words", "films/short.txt": "unused"})
    assert sorted(contents(tmp_path / "wan_clips")) == ["a_0-5062.mp4", "a_0-5062.txt"]
    assert read("wan_clips/a_0-5062.txt") == "words"


def test_epic_kitchens(follow, clip, tmp_path):
    copies(clip, tmp_path / "epic", "P01/videos/P01_01.MP4")
    head = "narration_id,participant_id,video_id,start_frame,stop_frame\nP01_01_0,P01,P01_01,"
    read = follow("EPIC-Kitchens frame numbers", {"EPIC_100_train.csv": head + "16,44\n"})
    assert read("epic_small.csv") == head + "3,7\n"


def test_webdataset(follow, clip, tmp_path):
    (copies(clip, tmp_path / "shards", "0.webm") / "0.txt").write_text("a caption")
    subprocess.run(
        ["tar", "cf", "s.tar", "--remove-files", "0.webm", "0.txt"], cwd="shards", check=True
    )
    follow("WebDataset in new shards")
    assert (
        subprocess.check_output(["tar", "tf", "new_shards/shard-000000.tar"]) == b"0.mp4\n0.txt\n"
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


@pytest.fixture(scope="module")
def demo():
    with demo_clips(None) as clips:
        yield clips


@pytest.mark.slow
@pytest.mark.parametrize("page", doc_examples.PAGES, ids=lambda page: page.stem)
def test_the_manual_shows_what_its_examples_print(page, demo, tmp_path):
    # What bench says depends on the machine's speed.
    now = doc_examples.rerun(page, demo, tmp_path, keep="vidprep bench")
    assert VARYING.sub("_", now) == VARYING.sub("_", page.read_text())


def test_only_times_and_sizes_are_masked():
    said = "4 compressed, 0 failed, in 2.1 s: 8.5 MB -> 955.2 kB (11%), 3 of 4 (75%), 22.0 s"
    assert VARYING.sub("_", said) == "4 compressed, 0 failed, _: _ -> _, 3 of 4 (75%), 22.0 s"


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            if not target.exists() or (anchor and anchor not in slugs):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


@pytest.mark.slow
@pytest.mark.needs("torch")
def test_the_readmes_loop_trains(clip, tmp_path):
    vidprep.compress(copies(clip, tmp_path / "dataset", "cat/a.mp4", "dog/b.mp4"))
    loop = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    model = (
        "from torch import nn\n"
        "model = nn.Sequential(nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(3, 2))\n"
        "before = model[2].weight.clone()\n"
    )
    script = f"{model}{loop}assert not torch.equal(before, model[2].weight)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert loop.count("\n") <= 10


def test_every_failure_kind_and_recipe_key_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "vidprep").rglob("*.py"))
    found = set(re.findall(r'(?:VideoError\(|Problem\([\w.]+,)\s*"([a-z-]+)"', source)) - {
        "misread"
    }
    limits, manual = (
        (ROOT / f"docs/reference/{page}.md").read_text() for page in ("limits", "compress")
    )
    assert len(found) > 15 and [kind for kind in found if f"`{kind}`" not in limits] == []
    assert [key for key in KEYS if f"`{key}`" not in manual] == []
