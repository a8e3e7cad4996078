"""Each command is a public function, and each of its flags is a keyword."""

import inspect
from pathlib import Path

import pytest
import typer
from helpers import contents, copies

import vidprep
from vidprep.cli.main import app
from vidprep.recipe import KEYS


@pytest.mark.parametrize(
    "name",
    ["scan", "compress", "status", "verify", "bench", "tune", "report", "remap", "pack", "prune"],
)
def test_every_flag_is_a_keyword(name):
    command = typer.main.get_command(app).commands[name]
    signature = inspect.signature(getattr(vidprep, name))
    keywords = {*signature.parameters, *(KEYS if "recipe" in signature.parameters else ())}
    assert {each.name for each in command.params} - keywords == {"as_json"}
    assert signature.return_annotation is getattr(vidprep, f"{name.title()}Result")


def test_a_corpus_from_scan_to_prune(clip, src, out, tmp_path):
    copies(clip, src, "a.avi", "b.avi", "c.avi")
    assert vidprep.scan(src, list=iter(["a", "b"]), sample=0).duplicates == 1
    vidprep.compress(src, out, list=[Path("a.avi"), src / "b.avi", "gone"])
    assert [each.source for each in vidprep.status(out, failed=True).failed_videos] == ["gone"]
    (tmp_path / "a.csv").write_text("path,at\na.avi,20\n")
    assert vidprep.remap(out, tmp_path / "a.csv", tmp_path / "b.csv", frame_columns="at").rows == 1
    assert len(vidprep.pack(out, tmp_path / "shards", shard_size=1).files) == 2
    assert vidprep.prune(out, list=[{"video": "a"}]).outputs == ["b.mp4"]
    for call in (vidprep.prune, lambda _, **settings: vidprep.compress(src, out, **settings)):
        with pytest.raises(vidprep.UsageError, match="names no video"):
            call(out, list=[])


@pytest.mark.needs("pandas")
def test_a_data_frame_is_a_list(clip, src, out):
    import pandas

    rows = pandas.DataFrame({"id": [7, 7], "s": [0, 0.5], "e": [0.5, 1]})
    vidprep.compress(copies(clip, src, "7.mp4"), out, list=rows, start_column="s", end_column="e")
    assert sorted(contents(out)) == ["7.mp4/0-500.mp4", "7.mp4/500-1000.mp4"]
