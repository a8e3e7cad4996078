"""`compress`, `prune`, `remap` and `Clips` take a row of a list to mean the same outputs."""

import json

import pytest
from halves import Halves
from helpers import contents, copies, counts
from videos import make, number_of

import vidprep
from vidprep.compression import compress
from vidprep.corpus import layout

TIMES = {"start_column": "start", "end_column": "end"}


@pytest.mark.parametrize("recipe", [{}, {"clip_frames": 3}], ids=["segments", "clips"])
def test_a_row_means_the_same_outputs_to_every_command(src, out, tmp_path, recipe):
    make(src / "a.mp4", frames=150)
    row, other = {"video": "a", "start": 0.5, "end": 2.6}, {"video": "a", "start": 0, "end": 4}
    vidprep.compress(src, tmp_path / "alone", list=[row], **TIMES, **recipe)
    own = sorted(contents(tmp_path / "alone"))
    vidprep.compress(src, out, list=[other, row], **TIMES, **recipe)

    items = list(vidprep.Clips(out, list=[row], sampler="all"))
    assert [number_of(item["frames"][0]) for item in items] == [15, 45][: len(own)]
    (tmp_path / "old.json").write_text(json.dumps([row | {"video": "a.mp4"}]))
    vidprep.remap(out, tmp_path / "old.json", tmp_path / "new.json", **TIMES)
    assert sorted(new["video"] for new in json.loads((tmp_path / "new.json").read_text())) == own
    vidprep.prune(out, list=[row], **TIMES)
    assert sorted(contents(out)) == own


def test_the_row_of_a_pruned_video_does_not_pass_to_a_namesake(clip, src, out, tmp_path):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4", "other/a.mp4"), out)
    (src / "a.mp4").unlink()
    vidprep.prune(out)
    (labels := tmp_path / "labels.txt").write_text("a.mp4 1\nb.mp4 2\n")
    assert [(i["source"], i["label"]) for i in vidprep.Clips(out, list=labels)] == [("b.mp4", 2)]
    assert vidprep.remap(out, labels, tmp_path / "new.txt").dropped == 1


def test_a_new_layout_is_one_class(src, out, monkeypatch):
    for module in (compress, layout):
        monkeypatch.setattr(module, "choose_layout", lambda recipe, **_: Halves(recipe))
    make(src / "a.mp4", frames=60)
    assert counts(vidprep.compress(src, out)) == (2, 0, 0)
    assert counts(vidprep.compress(src, out)) == (0, 2, 0)
    assert sorted(contents(out)) == ["a.mp4/first.mp4", "a.mp4/second.mp4"]
    assert vidprep.verify(out).ok and vidprep.status(out).other_layout == 0
    assert [number_of(item["frames"][0]) for item in vidprep.Clips(out)] == [0, 30]
