"""Segments and chunks are frame-exact."""

import pytest
from helpers import by_source, contents, records
from videos import H264, make, numbers

import vidprep


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Long enough for the engines to seek."""
    folder = tmp_path_factory.mktemp("long") / "src"
    for name in ("a.mp4", "b.mkv", "c.ts"):
        make(folder / name, f"{H264} -x264-params keyint=50:open-gop=1", frames=1530, size=(96, 64))
    return folder


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
def test_segments_are_frame_exact(long, out, tmp_path, engine):
    spans = ["2.5e-01,1.25", "1,2", "00:00:40.1,0:41", "50,99", "51,52"]
    rows = [f"{name},{span}\n" for name in "abc" for span in spans]
    (tmp_path / "cuts.csv").write_text("".join(["id,from,to\n", *rows]))
    settings = {"list": tmp_path / "cuts.csv", "start_column": "from", "end_column": "to"}
    result = vidprep.compress(long, out, engine=engine, **settings)
    assert (result.failures, result.warnings) == ({"span-out-of-range": 3}, {"span-clipped": 3})
    for name in "abc":
        assert {path.name: numbers(path) for path in (out / f"{name}.mp4").iterdir()} == {
            "250-1250.mp4": [7, 17, 27],
            "1000-2000.mp4": [30, 40, 50],
            "40100-41000.mp4": [1203, 1213, 1223],
            "50000-99000.mp4": [1500, 1510, 1520],
        }
    assert records(out)[0]["span"] == [0.25, 1.25]
    assert vidprep.compress(long, out, engine=engine, **settings).skipped == 12
    assert vidprep.verify(out, min_psnr=25).ok


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
def test_chunks_join_up_exactly(long, out, engine):
    """The recipe for Ego4D."""
    settings = {"chunk": 15, "fps": 30, "gop": 16, "engine": engine}
    vidprep.compress(long / "b.mkv", out, **settings)
    chunks = [numbers(out / f"b.mp4/{start}.mp4") for start in (0, 15, 30, 45)]
    assert [len(chunk) for chunk in chunks] == [450, 450, 450, 180]
    assert [number for chunk in chunks for number in chunk] == list(range(1530))
    assert vidprep.compress(long / "b.mkv", out, **settings).skipped == 4
    assert vidprep.verify(out, min_psnr=25).ok
    assert vidprep.bench(out, reader="vidprep", seconds=900).results[0].clips == 4


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_shorter_source_and_another_layout_leave_no_stale_chunk(src, out, name):
    make(src / name, frames=90)
    vidprep.compress(src, out, chunk=1, keep_names=True)
    make(src / name, frames=45)
    vidprep.compress(src, out, chunk=1, keep_names=True)
    assert sorted(contents(out)) == [f"{name}/{n}{name[-4:]}" for n in (0, 1)]
    assert len(records(out)) == 2
    vidprep.compress(src, out, profile="clip4clip", overwrite=True, keep_names=True)
    assert list(contents(out)) == [name] and by_source(out)[name]["span"] is None


def test_chunks_that_the_release_named_are_not_redone(src, out):
    vidprep.compress(make(src / "a.avi").parent, out, chunk=1, keep_names=True)
    (out / "a.avi/0.avi").rename(out / "a.avi/0.mp4")
    for journal in out.glob(".vidprep*"):
        journal.unlink()
    manifest = out / "manifest.jsonl"
    manifest.write_text(manifest.read_text().replace("0.avi", "0.mp4"))
    assert vidprep.compress(src, out).skipped == 1 and vidprep.verify(out).ok
