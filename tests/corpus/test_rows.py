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


def test_a_row_without_times_means_all_chunks_of_its_video(src, out):
    vidprep.compress(make(src / "a.mp4", frames=75).parent, out, chunk=1, fps=2)
    (item,) = vidprep.Clips(out, list=["a"], sampler="all")
    assert [number_of(frame) for frame in item["frames"]] == [0, 15, 30, 45, 60]


def test_a_segment_means_the_clips_that_lie_within_it(src, out):
    vidprep.compress(make(src / "a.mp4", frames=150).parent, out, clip_frames=3)
    clips = vidprep.Clips(out, list=[{"video": "a", "start": 0.5, "end": 3}], sampler="all")
    assert [number_of(item["frames"][0]) for item in clips] == [30, 60]


def test_remap_drops_a_pruned_segment_and_refuses_one_that_was_never_cut(clip, src, out, tmp_path):
    (file := tmp_path / "a.csv").write_text(kept := "video,start,end\na.mp4,0,0.5\n")
    rows = [{"video": name, "start": 0, "end": 0.5} for name in ("a", "b")]
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out, list=rows, **TIMES)
    (src / "b.mp4").unlink()
    vidprep.prune(out)
    file.write_text(kept + "b.mp4,0.2,0.9\n")
    assert vidprep.remap(out, file, tmp_path / "new.csv", **TIMES).dropped == 1
    file.write_text(kept + "a.mp4,0.2,0.9\n")
    with pytest.raises(vidprep.UsageError, match=r"lacks the segment \(0.2, 0.9\) of a.mp4"):
        vidprep.remap(out, file, tmp_path / "new.csv", **TIMES)


def test_a_layout_from_a_later_release_is_refused(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4"), out)
    header = json.loads((out / "vidprep.json").read_text()) | {"layout": "thirds"}
    (out / "vidprep.json").write_text(json.dumps(header))
    with pytest.raises(vidprep.UsageError, match="unknown layout 'thirds'; upgrade"):
        vidprep.Clips(out)


def test_a_row_names_the_output_that_has_taken_a_pruned_sources_name(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out)
    (src / "a.mp4").rename(src / "a.mov")
    vidprep.prune(out)
    vidprep.compress(src, out)
    assert [item["source"] for item in vidprep.Clips(out, list=["a.mp4"])] == ["a.mov"]
