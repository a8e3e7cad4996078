"""What is read is what was listed, though a source is replaced during the run."""

import os
import shutil

import pytest
from helpers import archive, contents, counts, kinds, optional_package, start, worker_encoding
from videos import SLOWLY, make, numbers

import vidprep
from vidprep.errors import SourceChanged
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.source import open_source

MTIME = 1_700_000_000


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Videos of one size in bytes, so that any fits another's place. `n.y4m` starts at 100 * n."""
    folder = tmp_path_factory.mktemp("videos")
    paths = [
        make(folder / f"{n}.y4m", "-pix_fmt yuv420p", frames=5, first=100 * n) for n in range(6)
    ]
    return {path.name: path.read_bytes() for path in paths}


def put(path, members, how):
    """Write an archive under an old time, as rsync does by a rename and `cp -p` in place."""
    new = archive(path.with_name(f".{path.name}"), members)
    is_later = path.exists() and how != "same time"
    os.utime(new, (MTIME, MTIME + 1 if is_later else MTIME))
    if how == "in place":
        shutil.copy2(new, path)
        new.unlink()
    else:
        new.replace(path)


def wrong_outputs(out):
    sources = (record.source for record in vidprep.Manifest(out) if record.status == "ok")
    shown = {source: numbers(out / f"x/{source[-5]}.mp4")[0] for source in sources}
    return [source for source, number in shown.items() if number != 100 * int(source[-5])]


@pytest.mark.parametrize("how", ["renamed", "in place", "same time"])
@pytest.mark.parametrize("name", ["x.tar", "x.tar.gz", "x.zip"])
def test_no_member_is_read_at_its_old_place(videos, src, out, name, how):
    put(src / name, videos, how)
    swapped = []

    def swap(progress):  # The first report comes before any worker has started.
        if not swapped:
            swapped.append(put(src / name, dict(reversed(videos.items())), how))

    # By their ids, members wait until all are listed, and then the archive is opened again.
    vidprep.compress(src, out, list=[key[0] for key in videos], progress=swap)
    assert swapped and wrong_outputs(out) == []
    assert set(kinds(out).values()) <= {None, "changed"}
    assert vidprep.compress(src, out).ok and len(contents(out)) == 6 and wrong_outputs(out) == []


@pytest.mark.parametrize("name", ["x.tar", "x.tar.gz", "x.zip", "lmdb", "remote"])
def test_every_kind_of_source_notices_other_bytes(videos, src, name):
    def write(members):
        if name == "lmdb":
            lmdb = optional_package("lmdb")
            with lmdb.open(str(src)) as database, database.begin(write=True) as writing:
                for key, data in members.items():
                    writing.put(key.encode(), data)
        elif name == "remote":
            optional_package("fsspec")
            for key, data in members.items():
                (src / key).write_bytes(data)
        else:
            put(src / name, members, "renamed")

    write(videos)
    root = open_source(f"local://{src}" if name == "remote" else src)
    listing = Fetcher(root, "run")
    listed = list(Discovery(listing))
    assert [listing.read(source) for source in listed] == list(videos.values())
    listing.close()
    extra = b"longer" if name == "remote" else b""
    write({key: data + extra for key, data in zip(videos, reversed(videos.values()), strict=True)})
    reading = Fetcher(root, "run")
    for source in listed:
        with pytest.raises(SourceChanged):
            reading.read(source)
    reading.close()


def test_a_kept_tar_is_not_written_from_two_versions(videos, src, out):
    put(src / "x.tar", videos | {"0.txt": b"old"}, "renamed")
    swapped = []

    def swap(progress):
        if progress.done and not swapped:
            swapped.append(put(src / "x.tar", videos | {"0.txt": b"new"}, "renamed"))

    assert not vidprep.compress(src, out, keep_archives=True, jobs=1, progress=swap).ok
    assert contents(out) == {}
    assert counts(vidprep.compress(src, out)) == (6, 0, 0)


def test_a_tar_that_comes_with_an_old_time_is_compared_again(videos, src, out):
    put(src / "x.tar", videos | {"0.y4m": videos["5.y4m"]}, "renamed")
    vidprep.compress(src, out)
    put(src / "x.tar", videos, "renamed")
    assert counts(vidprep.compress(src, out)) == (1, 5, 0) and wrong_outputs(out) == []


def test_a_file_is_recorded_as_it_was_read_and_not_as_it_was_listed(src, out):
    make(src / "a.mp4")
    swapped = []

    def swap(progress):
        if not swapped:
            swapped.append(make(src / "a.mp4", frames=60, first=100))

    vidprep.compress(src, out, progress=swap)
    vidprep.compress(src, out)
    assert (
        numbers(out / "a.mp4")[0] == 100 and vidprep.compress(src, out, dry_run=True).skipped == 1
    )


def test_a_file_that_is_replaced_while_it_is_encoded_gives_no_output(src, out, tmp_path):
    video = make(src / "a.mp4", frames=60, fps=300)  # More than a batch, so that it stays open.
    other = make(tmp_path / "other.mp4", first=100)
    process = start("compress", src, "-o", out, *SLOWLY)
    worker = worker_encoding(video, process)
    worker.suspend()
    other.replace(video)
    worker.resume()
    process.communicate(timeout=200)
    assert (process.returncode, kinds(out), contents(out)) == (1, {"a.mp4": "changed"}, {})
