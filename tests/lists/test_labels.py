"""Each item of `Clips` has the label that its row states, or its row is left out as bad."""

import json

import pytest

import vidprep

FIVE = "a.mp4 3\nb.mp4 4\nc.mp4 5\n1.mp4 6\n"


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("a.csv", "video,label\na.mp4,1.1\nb.mp4,1.10\n", ["1.1", "1.10"]),
        ("a.csv", "video,label\na.mp4,1.2\nb.mp4,1.10\n", ["1.2", "1.10"]),
        ("a.csv", "video,label\na.mp4,1.10\n", ["1.10"]),
        ("a.txt", "a.mp4 0.50\nb.mp4 1.25\nc.mp4 0.75\n1.mp4 2.10\n", [0.5, 1.25, 0.75, 2.1]),
        ("a.csv", "video,label\na.mp4,007\nb.mp4,8\n", ["007", "8"]),
        ("a.txt", "a.mp4 null\nb.mp4 2\nc.mp4 null\n", ["null", "2", "null"]),
        ("a.csv", "video,label\na.mp4,none\nb.mp4,dog\n", ["none", "dog"]),
        ("a.txt", "a.mp4 240 3\nb.mp4 239 4\n", [3, 4]),
        ("a.csv", "a.mp4,3,\nb.mp4,4,\n", [3, 4]),
        ("a.txt", "a.mp4 24 3\n", [3]),
        ("a.txt", "a.mp4 240 a dog\n", ["a dog"]),
        ("a.txt", "a.mp4 3 7\nb.mp4 1 2\n", ["3 7", "1 2"]),
        ("a.txt", "a.mp4 b.mp4\n", ["b.mp4"]),
        ("a.json", '{"a.mp4": ["one", "two"], "b.mp4": ["three"]}', ["one", "two", "three"]),
        ("a.json", '{"a": 3, "b": 4}', [3, 4]),
        ("a.json", '{"a": [3, 7]}', ["[3, 7]"]),
        ("a.json", '[["a.mp4", 3], ["b.mp4", 4]]', [3, 4]),
    ],
)
def test_labels_stay_as_they_are(items, caplog, name, text, labels):
    assert repr([fields for _, fields in items(name, text)]) == repr([{"label": x} for x in labels])
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "text", "labels", "fault"),
    [
        ("a.txt", "a.mp4 240 3\nb.mp4 240\nc.mp4 240 5\n", [3, 5], "line 2: the other lines have"),
        ("a.txt", "a.mp4 240 3\nb.mp4 20.5 4\nc.mp4 240 5\n", [3, 5], "line 2: the other lines"),
        ("a.txt", "a.mp4 240 1\nb.mp4 3 7\nc.mp4 200 2\n1.mp4 240 3\n", [1, 2, 3], "line 2"),
        ("a.csv", "video,start,end,label\na.mp4,0,6,1\nb.mp4,0,200,2\n", [1], "line 3: it ends"),
        ("a.txt", FIVE + "2.mp4 20.5\n", [3, 4, 5, 6], "line 5: its label is '20.5'"),
        ("a.txt", FIVE + "2.mp4 dog\n", [3, 4, 5, 6], "line 5: its label is 'dog'"),
        ("a.txt", "a.mp4 dog\nb.mp4\n", ["dog"], "line 2: it has no label"),
        ("a.csv", "video,label\na.mp4,3\nb.mp4,N/A\n", [3], "line 3: its label is 'N/A'"),
        ("a.csv", "video,label\na.mp4,a cat, asleep\nb.mp4,dog\n", ["dog"], "line 2: it has more"),
        ("a.csv", "video,n,label\na.mp4,cat\nb.mp4,1,dog\n", ["dog"], "line 2: it has fewer"),
        ("a.json", '{"a": ["one"], "b": []}', ["one"], "entry 'b': it has no label"),
        ("a.json", '{"a": 1, "b": 2, "a": 3}', [2], "entry 'a': its key stands twice"),
        (
            "a.jsonl",
            '{"id": "a", "label": 1, "label": 2}\n{"id": "b", "label": 3}',
            [3],
            "line 1: it has the key 'label' twice",
        ),
    ],
)
def test_an_odd_row_is_left_out_and_changes_no_other(items, caplog, name, text, labels, fault):
    assert repr([fields["label"] for _, fields in items(name, text)]) == repr(labels)
    assert f"left out 1 row, such as {fault}" in caplog.text


def test_a_row_with_too_few_sentences_is_bad(items, caplog):
    times = [[0, 2], [3, 5]]
    rows = {"a": {"at": times, "said": ["one", "two"]}, "b": {"at": times, "said": ["three"]}}
    found = items("a.json", json.dumps(rows), segments_column="at")
    assert [(id, fields["said"]) for id, fields in found] == [("a", "one"), ("a", "two")]
    assert "said lacks one entry for each of 2 segments" in caplog.text


def test_of_two_columns_with_one_name_neither_is_taken(items, selected):
    text = "video,label,label\na.mp4,1,2\n"
    assert selected("a.csv", text) == ["a"]
    with pytest.raises(vidprep.UsageError, match="more than one column 'label'"):
        items("a.csv", text)


def test_captions_in_another_encoding(items):
    text = "video,caption\na.mp4,café “au lait”\n".encode("cp1252")
    assert items("a.csv", text, encoding="windows-1252") == [("a", {"caption": "café “au lait”"})]


def test_many_rows_with_too_few_sentences_change_no_other(items):
    rows = {name: {"at": [[0, 2], [3, 5]], "said": ["one", "two"]} for name in ("a", "b", "c")}
    rows |= {name: {"at": [[0, 2], [3, 5]], "said": ["three"]} for name in ("intro", "outro")}
    found = items("a.json", json.dumps(rows), segments_column="at")
    assert [fields["said"] for _, fields in found] == ["one", "two"] * 3


def test_a_segment_has_its_nested_fields(items):
    steps = [{"at": [0, 1], "label": "cut"}]
    rows = {"a": {"label": "cooking", "steps": steps, "speech": {"at": [[2, 3]], "text": ["hi"]}}}
    ((_, fields),) = items("a.json", json.dumps(rows), segments_column="steps.at")
    assert (fields["label"], fields["steps.label"]) == ("cooking", "cut")
    ((_, fields),) = items("a.json", json.dumps(rows), segments_column="speech.at")
    assert (fields["text"], fields["start"]) == ("hi", 2)


@pytest.mark.needs("pandas", "pyarrow")
def test_a_dataframe_with_arrays_and_gaps(named, tmp_path):
    import pandas

    table = {"id": ["a", "b"], "at": [[[0, 1]], [[2, 3]]], "n": pandas.array([8, None], "Int64")}
    pandas.DataFrame(table).to_parquet(tmp_path / "a.parquet")
    rows = pandas.read_parquet(tmp_path / "a.parquet")
    clips = vidprep.Clips(named / "out", list=rows, segments_column="at")
    assert str([(item["start"], item["n"]) for item in clips]) == "[(0.0, 8.0), (2.0, nan)]"
