"""S3, against moto's server on loopback, with a share of its answers turned into 503s."""

import io
import subprocess
import sys
import tarfile
import threading

import pytest
from helpers import archive, contents, records, run, run_json
from s3_server import SECRET, Server
from videos import ffmpeg

pytestmark = [pytest.mark.slow, pytest.mark.needs("moto", "s3fs")]


@pytest.fixture(scope="module")
def server():
    server = Server()
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    yield server
    server.http.shutdown()


@pytest.fixture(scope="module")
def bucket(server, corpus):
    from moto.core import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends

    backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
    backend.create_bucket("videos", "us-east-1")
    for n in range(1100):  # They sort between the videos, which so fall on different pages.
        backend.put_object("videos", f"raw/captions/{n}.txt", b"x")
    for name in contents(corpus / "src"):
        backend.put_object("videos", f"raw/{name}", (corpus / "src" / name).read_bytes())
    return backend


def test_a_run_survives_503s_and_its_rerun_touches_no_video(server, bucket, corpus):
    words, options = (
        ("compress", "s3://videos/raw", "-o", "s3://videos/small"),
        {"env": server.environment},
    )
    server.failure_rate = 0.15
    result = run_json(*words, **options)
    server.failure_rate = 0
    assert (result["compressed"], result["other_files"]) == (3, 1100) and server.refused
    for name in contents(corpus / "out"):
        assert (
            bucket.get_object("videos", f"small/{name}").value
            == (corpus / "out" / name).read_bytes()
        )
    for name in ("vidprep.json", "manifest.jsonl"):
        assert SECRET.encode() not in bucket.get_object("videos", f"small/{name}").value
    server.requests.clear()
    assert run_json(*words, **options)["skipped"] == 3
    assert not [
        path
        for method, path in server.requests
        if path.endswith((".mp4", ".mkv")) or method == "PUT"
    ]
    assert run_json("status", "s3://videos/small", **options)["done"] == 3
    assert run_json("verify", "s3://videos/small", "--frames", 1, **options)["checked"] == 3
    assert (
        run_json("bench", "s3://videos/small", "--sample", 1, **options)["results"][0]["clips"] == 1
    )


def test_a_missing_bucket_or_missing_credentials_is_one_error(server, bucket, corpus, out):
    anonymous = {k: v for k, v in server.environment.items() if "ACCESS_KEY" not in k}
    cases = [
        ("s3://nowhere/raw", out, server.environment, "does not exist"),
        (corpus / "src", "s3://nowhere/small", server.environment, "does not exist"),
        ("s3://videos/raw", out, anonymous, "no credentials"),
    ]
    for source, target, environment, message in cases:
        (line,) = run(
            "compress", source, "-o", target, env=environment, status=3
        ).stderr.splitlines()
        assert message in line and not out.exists()


@pytest.mark.parametrize(("code", "status"), [("ExpiredToken", 3), ("AccessDenied", 1)])
def test_refused_credentials_stop_a_redo_and_cost_no_output(server, bucket, out, code, status):
    words = ("compress", "s3://videos/raw", "-o", out)
    run(*words, env=server.environment)
    before, server.forbidden = (contents(out), records(out)), code
    try:
        done = run(*words, "--fps", 1, "--overwrite", env=server.environment, status=status)
    finally:
        server.forbidden = None
    assert ("credentials" in done.stderr.replace(str(out), "")) == (status == 3)
    assert (contents(out), records(out)) == before


def test_another_spelling_of_the_source_is_refused(server, bucket):
    words = ("compress", "s3://videos/raw", "-o", "s3a://videos/raw", "--overwrite")
    assert "lies in, the output" in run(*words, env=server.environment, status=2).stderr


def test_earlier_outputs_are_passed_over_and_names_are_as_on_disk(server, bucket, clip, tmp_path):
    data, options = clip.read_bytes(), {"env": server.environment}
    tar = archive(tmp_path / "x.tar", {"a.mp4": data}).read_bytes()
    files = {"x.tar": tar, "x/a.mp4": data, "long/-a.mp4": data, "long/vidprep.json": b"{}"}
    files |= {f"long/captions/{n}.txt": b"x" for n in range(1100)}  # Its header comes much later.
    for name, content in files.items():
        bucket.put_object("videos", f"nested/{name}", content)
    for name in ("first", "second"):
        words = ("compress", "s3://videos/nested", "-o", f"s3://videos/nested/{name}")
        planned = run_json(*words, "--dry-run", **options)["planned"]
        assert planned == [["x.tar/a.mp4", "x.tar/a.mp4"], ["x/a.mp4", "x/a.mp4"]]
        run(*words, **options)
    bucket.delete_object("videos", "nested/x/a.mp4")
    assert run_json("status", "s3://videos/nested/first", **options)["vanished"] == 1
    assert run_json("prune", "s3://videos/nested/first", **options)["outputs"] == ["x/a.mp4"]
    assert bucket.get_object("videos", "nested/first/x/a.mp4") is None


def test_tars_are_kept_from_bucket_to_bucket(server, bucket, clip, tmp_path):
    tar = archive(tmp_path / "x.tar", {"0.webm": clip.read_bytes(), "0.txt": b"zero"})
    bucket.put_object("videos", "shards/a/x.tar", tar.read_bytes())
    out, environment = "s3://videos/kept", {"env": server.environment}
    words = "compress", "s3://videos/shards", "-o", out, "--keep-archives"
    assert [run_json(*words, **environment)["compressed"] for _ in range(2)] == [1, 0]
    with tarfile.open(fileobj=io.BytesIO(bucket.get_object("videos", "kept/a/x.tar").value)) as new:
        assert new.getnames() == ["0.mp4", "0.txt"]
    assert run_json("verify", out, **environment)["checked"] == 1
    assert run_json("bench", out, **environment)["results"][0]["clips"] == 1


@pytest.fixture
def three(server, bucket, corpus, monkeypatch):
    """Return a function that compresses three videos in a public bucket to a private one."""
    if "public" not in bucket.buckets:
        bucket.create_bucket("public", "us-east-1")
        for name in contents(corpus / "src"):
            bucket.put_object("public", f"raw/{name}", (corpus / "src" / name).read_bytes())
    monkeypatch.setattr(server, "requests", [])
    words = "compress", "s3://public/raw", "-o"
    return lambda out: run(*words, f"s3://videos/{out}", env=server.environment)


@pytest.mark.lower_bounds
def test_a_video_costs_two_requests_and_loaders_read_the_result(server, three):
    three("lean")
    methods = [method for method, path in server.requests if path.endswith((".mp4", ".mkv"))]
    assert sorted(methods) == ["GET"] * 3 + ["PUT"] * 3
    script = """if 1:
        import multiprocessing, vidprep
        clips = vidprep.Clips("s3://videos/lean", sampler="all")
        def is_right(at):
            url = "s3://videos/lean/" + clips[at]["source"].replace("mkv", "mp4")
            return (clips[at]["frames"][2:4] == vidprep.read_frames(url, [2, 3])).all()
        assert is_right(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert all(pool.map(is_right, range(3)))
    """
    subprocess.run([sys.executable, "-c", script], env=server.environment, check=True, timeout=120)


IN_BATCHES = """
import threading, vidprep
clips, local = (vidprep.Clips(out, list=["a", "b", "c"] * 4) for out in (URL, LOCAL))
clips.__getitems__([0])
threads = threading.active_count()
for _ in range(BATCHES):
    for item, own in zip(clips.__getitems__(range(12)), local, strict=True):
        assert (item["frames"] == own["frames"]).all()
assert threading.active_count() == threads
"""


def read_in_batches(server, corpus, name, batches):
    names = f"URL, LOCAL, BATCHES = 's3://videos/{name}', {str(corpus / 'out')!r}, {batches}"
    command = [sys.executable, "-c", names + IN_BATCHES]
    subprocess.run(command, env=server.environment, check=True, timeout=120)


def test_a_batchs_files_are_fetched_together_and_once(server, three, corpus, monkeypatch):
    three("batches")
    together = threading.Barrier(3, timeout=30)

    def videos():
        return [path for _, path in server.requests if path.endswith(".mp4")]

    # After the first, no request for a video is answered until all three have come.
    monkeypatch.setattr(server, "on_request", lambda: len(videos()) > 1 and together.wait())
    server.requests.clear()
    read_in_batches(server, corpus, "batches", 1)
    assert len(videos()) == 4 and not together.broken


_ONE_ITEM = """
import vidprep
settings = {"sampler": "random:2", "num_clips": 4, "audio": 16000, "side_files": "txt"}
item = vidprep.Clips("s3://videos/sound", **settings)[0]
assert (item["txt"], item["audio_length"].tolist()) == ("words", [16000] * 4)
"""


@pytest.mark.parametrize("keep", [[], ["--keep-archives"]], ids=str)
def test_clips_and_sound_take_one_request_for_the_video(server, bucket, clip, src, tmp_path, keep):
    ffmpeg("-i", clip, "-f lavfi -i sine=d=2 -c:v copy", video := tmp_path / "a.mp4")
    archive(src / "x.tar", {"a.mp4": video.read_bytes(), "a.txt": b"words"})
    out, flags = f"sound{len(keep)}", ("--keep-audio", "--copy-other", *keep)
    run("compress", src, "-o", f"s3://videos/{out}", *flags, env=server.environment)
    server.requests.clear()
    command = [sys.executable, "-c", _ONE_ITEM.replace("/sound", f"/{out}")]
    subprocess.run(command, env=server.environment, check=True, timeout=120)
    reads = [path for method, path in server.requests if method == "GET" and "/x" in path]
    assert len(reads) == 2 + len(keep)  # The video, its caption, and a kept tar's headers.


@pytest.mark.parametrize("failure", [429, 503, "reset"])
def test_a_batch_survives_what_may_pass(server, three, corpus, monkeypatch, failure):
    three("flaky")
    monkeypatch.setattr(server, "failure", failure)
    monkeypatch.setattr(server, "failure_rate", 0.2)
    refused = server.refused
    read_in_batches(server, corpus, "flaky", 8)
    assert server.refused > refused


def test_a_public_source_and_an_output_without_the_right_to_delete(server, three, monkeypatch):
    def denies(method, path, is_signed):
        # Our keys mean nothing to the owner of the public bucket.
        return (
            is_signed
            if path.startswith("/public")
            else not is_signed or method in ("DELETE", "POST")
        )

    monkeypatch.setattr(server, "denies", denies)
    first = three("undeletable")
    assert "3 compressed" in first.stdout and first.stderr.count("harmless") == 1
    assert "3 already done" in three("undeletable").stdout


@pytest.mark.parametrize("keep", [False, True])
def test_the_manifests_paths_can_be_read(server, bucket, clip, src, keep):
    archive(src / "x.tar", {"a.mp4": clip.read_bytes()})
    script = f"""if 1:
        import vidprep
        result = vidprep.compress("{src}", "s3://videos/paths{keep}", keep_archives={keep})
        manifest = vidprep.Manifest(result.out)
        assert [len(vidprep.read_frames(manifest.path(each), [0, -1])) for each in manifest] == [2]
    """
    subprocess.run([sys.executable, "-c", script], env=server.environment, check=True, timeout=120)
