"""URLs other than s3://: each works, or is refused in one line."""

import functools
import socket
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import contents, copies, run, run_json, with_only_loopback

import vidprep
from vidprep.storage.remote import _stat

pytestmark = pytest.mark.needs("s3fs")


def test_a_web_server_gives_single_files_and_is_no_source(corpus, out):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=corpus)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        frames = vidprep.read_frames(f"{url}/src/a.mp4", [100, 3])
        assert (frames == vidprep.read_frames(corpus / "src/a.mp4", [100, 3])).all()
        with pytest.raises(vidprep.VideoError, match=r"none\.mp4"):
            vidprep.read_frames(f"{url}/none.mp4", [0])
        for source in ("src", "src/a.mp4"):
            refusal = run("compress", f"{url}/{source}", "-o", out, status=2).stderr
            assert "download or mount" in refusal
        server.shutdown()


@pytest.mark.lower_bounds
def test_a_signed_url_goes_unchanged_and_what_may_pass_is_tried_again(clip):
    asked, answers = [], [429, "reset", 503, 200, 403, *[503] * 4]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if (answer := answers.pop(0)) != "reset":
                self.send_response(answer)
                self.end_headers()
                self.wfile.write(clip.read_bytes())

    path = "/a%20b%7E.mp4?Signature=top%2Fsecret%3D%3d&Scope=eu/s3::x/"
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}{path}"
        assert (vidprep.read_frames(url, [3]) == vidprep.read_frames(clip, [3])).all()
        for status in (403, 503):
            with pytest.raises(vidprep.VideoError, match=rf"b%7E\.mp4: {status}"):
                vidprep.read_frames(url, [0])
        server.shutdown()
    assert asked == [path] * 9
    with pytest.raises(vidprep.VideoError, match=r"\.mp4: ") as gone:
        vidprep.read_frames(url, [0])
    assert "secret" not in str(gone.value)


def test_another_back_end_works_on_both_sides(corpus, out):
    """`local://` is a folder by way of fsspec's general interface."""
    words = f"local://{corpus}/src", f"local://{out}"
    assert [vidprep.compress(*words).compressed for _ in range(2)] == [3, 0]
    assert contents(out) == contents(corpus / "out") and len(list(vidprep.Clips(words[1]))) == 3


@pytest.mark.slow
@pytest.mark.needs("asyncssh", "paramiko")
def test_a_tree_of_folders_goes_to_sftp(clip, src, tmp_path):
    names = [f"a/b/{folder}/c/{n}.mp4" for folder in "xyz" for n in range(3)]
    copies(clip, src, *names)
    from sftp_server import serving

    with serving(tmp_path) as url:
        words = "compress", src, "-o", f"{url}/out", "--jobs", 3
        runs = [run_json(*words, prefix=[]) for _ in range(2)]
    assert [each["compressed"] for each in runs] == [9, 0]
    assert sorted(contents(tmp_path / "out")) == names


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hf://datasets/me/small", "a commit of every write"),
        ("s3://b--use1-az4--x-s3/x", "no order"),
    ],
)
def test_storage_that_cannot_hold_a_corpus_is_refused_with_no_request(corpus, url, message):
    alone = with_only_loopback()
    for words in (("compress", corpus / "src", "-o", url), ("pack", corpus / "out", url)):
        assert message in run(*words, status=2, prefix=alone).stderr


@pytest.mark.parametrize(("scheme", "status"), [("ftp", 3), ("nothing", 2)])
def test_a_server_that_is_not_there_is_one_error(out, scheme, status):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"{scheme}://me:secret@127.0.0.1:{unused.getsockname()[1]}/videos"
        (line,) = run("compress", url, "-o", out, status=status).stderr.splitlines()
    assert scheme in line and "secret" not in line


def test_each_back_end_has_its_own_name_for_the_time():
    time = datetime(2020, 1, 1, tzinfo=UTC)
    for info in (
        {"last_modified": time},
        {"last_commit": {"date": time}},
        {"modify": "20200101000000"},
    ):
        assert _stat({"size": 1, **info}).mtime == time.timestamp()
