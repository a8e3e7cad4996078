"""S3, against moto's server on loopback, with a share of its answers turned into 503s."""

import io
import logging
import os
import random
import tarfile
import threading

import pytest
from helpers import archive, contents, records, run, run_json

pytestmark = pytest.mark.needs("moto", "s3fs")
SECRET = "a-secret-that-must-not-leak"


class Server:
    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._chance = random.Random(0)
        self.requests, self.refused, self.failure_rate = [], 0, 0
        self.forbidden = None
        """Requests for videos get this error code."""
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("AWS_")
        } | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.http.port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }

    def _answer(self, request, respond):
        self.requests.append((request["REQUEST_METHOD"], request["PATH_INFO"]))
        if self.forbidden and request["PATH_INFO"].endswith((".mp4", ".mkv")):
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            body = f"<Error><Code>{self.forbidden}</Code><Message>No</Message></Error>"
            return [] if request["REQUEST_METHOD"] == "HEAD" else [body.encode()]
        if self._chance.random() >= self.failure_rate:
            return self._moto(request, respond)
        self.refused += 1
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond("503 Slow Down", [("Content-Type", "application/xml")])
        return [b"<Error><Code>SlowDown</Code><Message>Slow down</Message></Error>"]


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
