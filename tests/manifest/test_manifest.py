"""Programs can read the manifest."""

import hashlib
import json

import pytest
from helpers import by_source

import vidprep


def test_a_record_describes_its_files(corpus):
    record, data = by_source(corpus / "out")["b.mkv"], (corpus / "out/b.mp4").read_bytes()
    source = (corpus / "src/b.mkv").stat()
    assert record["before"] == {
        "codec": "h264", "width": 256, "height": 384, "fps": 25, "frames": 75, "duration": 3,
        "bytes": source.st_size,
    }  # fmt: skip
    assert record["after"] == {
        "codec": "h264", "width": 224, "height": 336, "fps": 3, "frames": 9, "duration": 3,
        "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest(),
    }  # fmt: skip
    assert (record["output"], record["status"], record["span"]) == ("b.mp4", "ok", None)
    assert record["source_mtime"] == source.st_mtime
    assert [transform["op"] for transform in record["transforms"]] == ["fps", "scale", "encode"]
    header = json.loads((corpus / "out/vidprep.json").read_text())
    assert (header["format"], header["source"]) == (1, str(corpus / "src"))
    assert header["recipe"]["size"] == 224 and header["versions"]["vidprep"] == vidprep.__version__


@pytest.mark.needs("pandas", "duckdb")
def test_pandas_and_duckdb_read_the_manifest(corpus):
    import duckdb
    import pandas

    path = corpus / "out/manifest.jsonl"
    assert list(pandas.read_json(path, lines=True).source) == ["a.mp4", "b.mkv", "sub/c.mp4"]
    assert duckdb.sql(f"select sum(after.frames) from '{path}'").fetchall() == [(30,)]


def test_the_manifest_maps_frames_both_ways(corpus):
    manifest = vidprep.Manifest(corpus / "out")
    assert [manifest.output_frame("a.mp4", n) for n in (0, 5, 6, 15, 119)] == [0, 0, 1, 1, 11]
    assert manifest.source_frame("a.mp4", 11) == 110
    assert manifest.path(manifest.get("b.mkv")) == str(corpus / "out/b.mp4")
    with pytest.raises(vidprep.UsageError, match="frames 0 to 119, not 120"):
        manifest.output_frame("a.mp4", 120)
