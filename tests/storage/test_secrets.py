"""No user, password or signature in a URL reaches anything that is printed, logged or written."""

import json
import os
import shutil
import socket
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import copies
from in_process import run_in_process
from published import parquet, write

import vidprep
from vidprep.storage.locations import open_store
from vidprep.urls import without_secrets

SECRETS = ("alice", "hunter2", "sig0nature", "more0sig")
QUERY = "?Signature=sig0nature/more0sig"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://me:p@ss@host:22/raw", "sftp://host:22/raw"),
        ("sftp://me@host/raw", "sftp://host/raw"),
        ("s3://KEY:se/cr+et@bucket/raw", "s3://bucket/raw"),
        ("sftp://me:2024 horse@host:22/raw", "sftp://host:22/raw"),
        ("sftp://me@corp.com:correct horse@host/raw", "sftp://host/raw"),
        ("sftp://me:p@ss horse@host/raw", "sftp://host/raw"),
        ("sftp://me@corp.com:pa/s?s@host/raw", "sftp://host/raw"),
        ("https://token@host/my list.csv?name=my list&sig=x", "https://host/my list.csv"),
        ('https://host/l.csv?rcd=attachment;filename="a.csv"&sig=x', "https://host/l.csv"),
        ("https://host/l.csv#token=x", "https://host/l.csv"),
        ("simplecache::sftp://me:pw@host/raw", "simplecache::sftp://host/raw"),
        ("abfs://box@account.net/raw?sv=1&sig=x", "abfs://box@account.net/raw"),
        ("http://[::1]:80/a@2x/b.mp4", "http://[::1]:80/a@2x/b.mp4"),
        ("sftp://host:22/a@2x/why?.mp4", "sftp://host:22/a@2x/why?.mp4"),
    ],
)
def test_a_location_has_one_shown_form(url, shown):
    assert str(store := open_store(url)) == repr(store) == shown
    assert " " in url or without_secrets(f"read {url}: gone?") == f"read {shown}: gone?"


def test_the_words_after_a_url_stay():
    text = "cannot reach s3://bucket: denied for bob@corp.com today"
    assert without_secrets(text) == text


def test_listed_addresses_that_differ_in_their_queries_alone_are_different_videos(clip, src, out):
    listed = ["a.mp4", *(f"https://example.invalid/watch?v=secret{n}" for n in range(3))]
    assert vidprep.compress(copies(clip, src, "a.mp4"), out, list=listed).failed == 3
    assert "secret" not in (out / "manifest.jsonl").read_text()


@pytest.fixture
def web(tmp_path):
    """Yield the address of a server of `tmp_path`, which refuses names with `refused` in them."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def do_GET(self):
            return self.send_error(403, self.path) if "refused" in self.path else super().do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://alice:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


def commands(folder, file):
    """Return each command with a URL in each place that takes one. `file` spells a file's URL."""
    listed, rows = ["--list", file("l.csv")], ["--max-failures", 9]
    return [
        ["compress", f"{folder}/src", "-o", "fetched"],
        ["compress", "src", "-o", f"{folder}/sent", "--copy-other"],
        ["compress", f"{folder}/src", f"{folder}/extra"],
        ["compress", "src", "-o", "out", *listed],
        ["compress", "src", "-o", "out", "--list", file("l.parquet")],
        ["compress", "src", "-o", "other", "--profile", file("p.toml")],
        ["scan", f"{folder}/src", "--sample", 0],
        ["scan", "src", *listed, "--sample", 0, "--strip-prefix", file("src")],
        ["scan", "src", *listed, "--sample", 0, "-o", "table.csv"],
        ["scan", f"{folder}/src", "--sample", 0, "-o", file("sent.csv")],
        ["tune", f"{folder}/src", *listed, "--sample", 1, "--crf", 20, "-o", file("tuned.toml")],
        *([name, place] for name in ("status", "prune") for place in ("fetched", f"{folder}/sent")),
        ["status", "out", "--failed"],
        ["prune", "out", *listed, "--source", f"{folder}/src"],
        ["verify", f"{folder}/sent", "--source", f"{folder}/src", "--frames", 1],
        ["verify", "out", "--embed=x", "--labels", file("l.csv")],
        ["bench", f"{folder}/sent", "--source", f"{folder}/src", "--seconds", 1],
        [
            "report",
            f"{folder}/sent",
            "--source",
            f"{folder}/src",
            "-o",
            file("page.html"),
            "--json",
        ],
        ["report", file("sent.csv"), "-o", "scan.html"],
        ["remap", "out", file("l.csv"), "-o", "new.csv", *rows],
        ["remap", f"{folder}/sent", "l.csv", "-o", file("sent-list.csv"), *rows],
        ["remap", "out", "l.csv", "-o", "new.csv", "--parallel-file", file("p.txt"), *rows],
        ["pack", f"{folder}/sent", f"{folder}/packed"],
        ["doctor", "--video", file("src/a.mp4")],
        ["demo", "-o", f"{folder}/demo"],
    ]


@pytest.mark.slow
@pytest.mark.needs("asyncssh", "paramiko", "aiohttp", "pyarrow", "jinja2", "distributed")
def test_no_command_shows_or_stores_a_secret(clip, tmp_path, web, monkeypatch, caplog):
    from sftp_server import serving

    monkeypatch.chdir(tmp_path)
    signed = f"{web}/src/gone.mp4{QUERY}"
    given = {
        "l.csv": f"video,label\na.mp4,1\n{signed},2\na.mp4,3,too many\n".encode(),
        "l.parquet": parquet({"video": ["a.mp4", signed]}),
        "rows/x.parquet": parquet({"video": [{"bytes": clip.read_bytes(), "path": signed}]}),
    }
    write(tmp_path, given), copies(clip, tmp_path, "src/a.mp4")
    said = []
    with serving(tmp_path) as sftp, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"alice:hunter2@127.0.0.1:{unused.getsockname()[1]}"
        places = [
            (sftp, lambda name: f"{sftp}/{name}"),
            (web, lambda name: f"{web}/{name}{QUERY}"),
            (sftp.replace("alice", "nobody"), lambda name: f"{web}/refused-{name}{QUERY}"),
            (f"ftp://{dead}", lambda name: f"http://{dead}/{name}{QUERY}"),
            (spaced := sftp.replace("hunter2", "1 hunter2"), lambda name: f"{spaced}/{name}"),
            (sftp.replace("hunter2", "hunter2/x"), lambda name: f"{sftp}/{name}{QUERY}"),
        ]
        every = [words for place in places for words in commands(*place)]
        every += [["compress", "rows", "-o", "of-rows"], ["report", "out", "-o", "out.html"]]
        every += [["compress", "src", "-o", "out", "--scheduler", f"tcp://{dead}{QUERY}"]]
        for words in every:
            has_file_field = words[0] in ("remap", "status", "scan", "pack", "prune")
            for form in ([], ["--json"]) if has_file_field else ([],):
                done = run_in_process([*map(str, words), *form])
                said.append((words, done.returncode, done.stdout + done.stderr))
        for _, file in places:
            for call in (
                lambda url: vidprep.read_frames(url("src/none.mp4"), [0]),
                lambda url: vidprep.Clips(url("none")),
                lambda url: vidprep.Clips("out", list=url("l.csv")),
            ):
                try:
                    call(file)
                except vidprep.VidprepError as error:
                    said.append((None, 2, f"{error} {error!r}"))
    said.append((None, 0, caplog.text))
    for path in tmp_path.rglob("*"):
        if path.is_file() and str(path.relative_to(tmp_path)) not in given:
            said.append((path, 0, f"{path} {path.read_bytes().decode('latin-1')}"))
    assert [each for each in said if any(secret in each[2] for secret in SECRETS)] == []
    assert {"sent.csv", "page.html", "packed", "new.csv", "sent-list.csv"} < {*os.listdir()}
    assert [each.source for each in vidprep.Manifest("of-rows")] == ["x.parquet/gone.mp4"]


@pytest.mark.needs("jinja2", "matplotlib")
def test_a_page_names_the_source_without_its_path(clip, src, out, tmp_path):
    vidprep.compress(copies(clip, src, "a.mp4"), out)
    vidprep.scan(src, tmp_path / "table.csv", sample=0)
    shutil.rmtree(src)  # So that the page quotes an error too.
    for subject in (out, tmp_path / "table.csv"):
        vidprep.report(subject, page := tmp_path / "page.html")
        assert "from src<" in page.read_text() and str(tmp_path) not in page.read_text()


def test_a_login_with_a_key_is_stored_for_verify_but_not_shown(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4"), out)
    header = json.loads((out / "vidprep.json").read_text()) | {"source": "nothing://alice@host/raw"}
    (out / "vidprep.json").write_text(json.dumps(header))
    assert vidprep.status(out).source == "nothing://host/raw"
