"""bench, doctor, tune and report."""

import os
import shutil
from html.parser import HTMLParser

import pytest
from helpers import contents, copies, run, run_json
from media import make

import vidprep
from vidprep.recipe import load_recipe


def test_bench_measures_each_combination(corpus):
    flags = ("--reader", "decord", "--reader", "vidprep", "--workers", "1,2", "--sample", 2)
    results = run_json("bench", corpus / "out", *flags)["results"]
    assert [(r["reader"], r["workers"], r["sampler"], r["clips"]) for r in results] == [
        (reader, workers, "uniform:8", 2) for reader in ("decord", "vidprep") for workers in (1, 2)
    ]
    for result in results:
        before, after = result["before"], result["after"]
        assert result["speedup"] == pytest.approx(
            before["cpu_ms_per_clip"] / after["cpu_ms_per_clip"], 0.01
        )
        assert all(value > 0 for value in (*before.values(), *after.values()))
    assert [result["after"]["peak_threads"] for result in results[2:]] == [1, 2]


def test_bench_pairs_by_name_and_leaves_out_what_a_reader_cannot_read(corpus, src, out):
    (
        copies(corpus / "src/a.mp4", src, "a.mp4"),
        copies(corpus / "out/a.mp4", out, "a.mp4", "av1.mp4"),
    )
    make(src / "av1.mkv", "-c:v libaom-av1 -usage realtime -cpu-used 8 -pix_fmt yuv420p")
    (result,) = vidprep.bench(out, source=src, sampler="clip:4x2").results
    assert (result.clips, list(result.unreadable), result.payback_epochs) == (1, ["av1.mkv"], None)
    assert (result.before.bytes, result.after.bytes) == tuple(
        (f / "a.mp4").stat().st_size for f in (src, out)
    )


def test_doctor_predicts_a_job_that_runs_out_of_threads_and_names_the_setting():
    job = ("--gpus", 8, "--workers", 40, "--threads", 16, "--batch-memory", "1kB")
    result = run_json("doctor", *job, status=1, prefix=["prlimit", "--nproc=5000"])
    prediction = result["prediction"]
    assert result["machine"]["user_tasks"]["limit"] == 5000
    assert prediction["worker_threads"] > 16 and prediction["threads"] > 320 * 16
    assert "ulimit -u" in result["problems"][0] and "num_threads=1" in result["problems"][0]
    assert result["readers"]["decord"] == "works" and result["engines"]["ffmpeg"].startswith(
        "works"
    )


def test_doctor_judges_memory_and_shared_memory():
    from vidprep.evaluate.doctor import Loader, judge, predict
    from vidprep.evaluate.machine import Machine

    loader = Loader(gpus=2, workers=8, reader="decord", threads=1, open_videos=1, batch_bytes=10**7)
    job = predict(loader, 2, 10**8)

    def problems(memory, shm):
        rest = {"user_tasks": None, "cgroup_tasks": None, "file_system": "ext4"}
        return judge(
            Machine(usable_cores=16, host_cores=16, memory=memory, shm=shm, **rest),
            loader,
            job,
            job,
        )[0]

    assert problems(10**10, 10**9) == []
    assert "lower num_workers to 4" in problems(10**9, 10**9)[0]
    assert "--shm-size" in problems(10**10, 64 << 20)[0]


def test_tune_writes_a_profile_that_keeps_its_promises(corpus, out, tmp_path):
    profile = tmp_path / "tuned.toml"
    limits = ("--min-psnr", 40, "--max-size", "30%", "--size", 128, "--fps", 5)
    result = run_json("tune", corpus / "src", *limits, "--reader", "vidprep", "-o", profile)
    recipe = load_recipe(profile)
    assert (recipe.size, recipe.fps, recipe.gop) == (128, 5, result["pick"]["gop"])
    assert len({candidate["gop"] for candidate in result["candidates"]}) >= 5
    done = vidprep.compress(corpus / "src", out, profile=profile)
    assert done.bytes_after == pytest.approx(result["predicted"]["bytes"], rel=0.02)
    assert done.bytes_after <= 0.3 * done.bytes_before
    assert vidprep.verify(out, min_psnr=40).ok


def test_tune_shows_the_nearest_if_nothing_meets_the_limits(clip, src, tmp_path):
    copies(clip, src, "a.mp4").joinpath("empty.mp4").touch()
    done = run("tune", src, "--max-size", "1kB", "-o", tmp_path / "p.toml", status=1)
    assert "Nothing meets the limits" in done.stdout and "nearest" in done.stdout
    assert "empty.mp4 is left out" in done.stderr and not (tmp_path / "p.toml").exists()


def test_tune_scales_an_excerpt_up_to_the_whole_video(corpus, tmp_path, monkeypatch):
    from vidprep.evaluate.tune import master

    monkeypatch.setattr(master, "_MAX_BYTES", 1)
    recipe = load_recipe(fps=10)
    excerpt = master.make_master(str(corpus / "src/a.mp4"), recipe, str(tmp_path / "raw"))
    assert list(excerpt.plan.frames) == list(range(36, 84, 3))
    encoding = master.encode(excerpt, recipe, str(tmp_path / "part.mp4"))
    whole = vidprep.compress(corpus / "src/a.mp4", tmp_path / "out", fps=10)
    assert encoding.bytes == pytest.approx(whole.bytes_after, rel=0.2) and min(encoding.psnrs) > 35


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.needs("jinja2", "matplotlib")
def test_the_report_stands_alone_and_reuses_only_valid_results(corpus, src, out, tmp_path):
    copies(corpus / "src/a.mp4", src, "<script>alert(1)<.mp4", "b.mp4").joinpath("<i>.mp4").touch()
    vidprep.compress(src, out)
    file, before = tmp_path / "report.html", contents(out)
    assert "verifying a sample" in run("report", out, "-o", file).stderr
    page = Page(file)
    assert all(link.startswith("data:image/") for link in page.links)
    assert sum("jpeg" in link[:20] for link in page.links) == 4 and len(page.links) == 12
    assert page.tags.isdisjoint({"script", "i", "link"})
    for words in ("<script>alert(1)<.mp4", "<i>.mp4: the file is empty", "Passed", "gop = 1"):
        assert words in page.text
    assert "a sample" not in run("report", out, "-o", file).stderr and contents(out) == before
    os.unlink(out / "b.mp4")
    run("report", out, "-o", file)
    assert "the output is missing" in Page(file).text
    shutil.rmtree(src)
    run("report", out, "-o", file)
    assert "Not everything could be measured" in Page(file).text
