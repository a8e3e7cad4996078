"""However a table is spelled or one row of it is damaged, it never gives other items."""

import ast
import csv
import io
import json
import random
import re
import shutil
from contextlib import suppress

import pytest

import vidprep

IDS = ["a", "b", "c", "1", "2", "007", "intro", "warmup", "video", "outro"]
LABELS = {
    "numbers": ["0", "1", "2", "3", "17", "-1"],
    "codes": ["1.1", "1.10", "007", "08"],
    "words": ["cat", "a dog", "jumps, high", "x;y", 'the "big" one', "it's"],
    "headers": ["label", "video", "id", "name", "start", "path", "text"],
    "names": ["a", "b", "intro", "c.mp4", "outro.mp4"],
}


def random_table(chance, least=1):
    ending, kind = chance.choice(["", ".mp4"]), chance.choice(list(LABELS))
    ids = chance.sample(IDS, chance.randint(least, 8))
    return [[name + ending, chance.choice(LABELS[kind])] for name in ids]


def random_spelling(chance):
    """Return a file's name, and a function that writes a table's rows in that file's way."""
    form = chance.choice(["csv"] * 5 + ["plain", "objects", "lines", "keyed", "arrays"])
    order = chance.choice([1, -1])
    header = [chance.choice(["video", "id", "File Name", "clip"]), "label"]
    has_header, title = chance.random() < 0.6, chance.choice([[], ["Training split"]])
    options = {
        "delimiter": chance.choice(",;\t|"),
        "lineterminator": chance.choice(["\n", "\r\n"]),
        "quoting": chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }

    def write(rows):
        objects = [dict(list(zip(header, row, strict=False))[::order]) for row in rows]
        if form == "csv":
            top = [title, header[::order]] if has_header else []
            csv.writer(file := io.StringIO(), **options).writerows(top + [r[::order] for r in rows])
            return file.getvalue()
        if form == "plain":
            return "".join(" ".join(row) + "\n" for row in rows)
        if form == "lines":
            return "".join(json.dumps(each) + "\n" for each in objects)
        keyed = {row[0]: "".join(row[1:2]) for row in rows}
        arrays = [row[::order] for row in rows]
        return json.dumps({"objects": objects, "keyed": keyed, "arrays": arrays}[form])

    endings = {"csv": chance.choice(["csv", "txt"]), "plain": "txt", "lines": "jsonl"}
    return f"list.{endings.get(form, 'json')}", write


def flags_in(error):
    """Return the keywords that an error offers, each as a dict."""
    found = re.findall(r"\b(column|delimiter)=('(?:[^'\\]|\\.)*'|\d+)", str(error))
    return [{name: ast.literal_eval(value)} for name, value in found]


def read(items, name, text, **settings):
    """Return each item's id and fields, or None if the list is refused."""
    try:
        return items(name, text, **settings)
    except vidprep.UsageError:
        return None


def as_text(found):
    return found and [(id, [*map(str, own.values())]) for id, own in found]


@pytest.mark.parametrize("first_seed", range(0, 600, 200))
def test_each_spelling_gives_the_tables_items_or_an_error(items, first_seed):
    refused = 0
    for seed in range(first_seed, first_seed + 200):
        chance = random.Random(seed)
        rows, (name, write) = random_table(chance), random_spelling(chance)
        text, clean = write(rows), [(id.removesuffix(".mp4"), [label]) for id, label in rows]
        try:
            found = items(name, text)
        except vidprep.UsageError as error:  # Then one of the flags that it offers should help.
            again = (as_text(read(items, name, text, **flag)) for flag in flags_in(error))
            refused += clean not in again
        else:
            assert as_text(found) == clean, f"seed {seed}: {name}\n{text}"
            assert all([*own] == ["label"] for _, own in found)
    assert refused < 15


def what_each_command_reads(named, file, folder, settings):
    """Return the segments that compress, prune, remap and Clips take, each or else None."""
    cut, results = folder / "cut", []

    def compressed():
        vidprep.compress(named / "src", cut, list=file, size=64, **settings)
        return {(each.source[:-4], *each.span) for each in vidprep.Manifest(cut)}

    def kept():
        shutil.copytree(named / "cut", copy := folder / "copy")
        vidprep.prune(copy, list=file, max_delete=99, **settings)
        return {(each.source[:-4], *each.span) for each in vidprep.Manifest(copy)}

    def remapped():
        vidprep.remap(named / "cut", file, new := folder / f"new{file.suffix}", **settings)
        found = re.findall(r"(\w+).mp4/(\d+)-(\d+)", new.read_text())
        return {(id, int(start) / 1000, int(end) / 1000) for id, start, end in found}

    def loaded():
        clips = vidprep.Clips(named / "out", list=file, sampler="uniform:1", **settings)
        return {(i["source"][:-4], i["start"], i["end"], str(i["label"])) for i in clips}

    for command in (compressed, kept, remapped, loaded):
        results.append(None)
        with suppress(vidprep.UsageError):
            results[-1] = command()
    return results


def test_every_command_reads_the_same_segments_or_all_refuse(named, tmp_path):
    spans, times = [(0.5, 2), (3, 4.5)], {"start_column": "from", "end_column": "to"}
    every = [{"video": id, "from": start, "to": end} for id in IDS for start, end in spans]
    vidprep.compress(named / "src", named / "cut", list=every, size=64, **times)
    units = {"seconds": 1, "ms": 1000, "frames": 30}
    agreed = 0
    for seed in range(60):
        chance, folder = random.Random(seed), tmp_path / str(seed)
        unit, ending = chance.choice([*units]), chance.choice(["", ".mp4"])
        labels = LABELS[chance.choice(["numbers", "words", "headers"])]
        rows = [(id, *chance.choice(spans), chance.choice(labels)) for id in chance.sample(IDS, 3)]
        header = [chance.choice(["video", "id", "File Name", "film"]), "from", "to", "label"]
        cells = [[id + ending, a * units[unit], b * units[unit], text] for id, a, b, text in rows]
        order = chance.sample(range(4), 4)
        header, *cells = ([row[at] for at in order] for row in (header, *cells))
        objects = [dict(zip(header, row, strict=True)) for row in cells]
        options = {
            "delimiter": chance.choice(",;\t|"),
            "quoting": chance.choice([0, csv.QUOTE_ALL]),
        }
        csv.writer(table := io.StringIO(), **options).writerows([header, *cells])
        suffix, text = chance.choice([
            (".csv", chance.choice(["", "\ufeff", "Training split\r\n\r\n"]) + table.getvalue()),
            (".txt", table.getvalue()),
            (".json", json.dumps(chance.choice([objects, {"annotations": objects}]))),
            (".jsonl", "".join(json.dumps(each) + "\n" for each in objects)),
        ])  # fmt: skip
        folder.mkdir()
        (file := folder / f"list{suffix}").write_bytes(text.encode())
        found = what_each_command_reads(named, file, folder, times | {"time_unit": unit})
        assert found in ([*[{row[:3] for row in rows}] * 3, {*rows}], [None] * 4), f"{seed}: {text}"
        agreed += None not in found
    assert agreed > 50


DAMAGE = {
    "no label": lambda row: row[:1],
    "empty label": lambda row: [row[0], ""],
    "extra cell": lambda row: [*row, "more"],
    "decimal": lambda row: [row[0], "20.5"],
    "text": lambda row: [row[0], "unsure"],
    "unknown name": lambda row: [f"x9{row[0]}", row[1]],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_one_damaged_row_changes_no_other_item(items, damage):
    compared = 0
    for seed in range(100):
        chance = random.Random(seed)
        rows, (name, write) = random_table(chance, least=5), random_spelling(chance)
        at = chance.randrange(len(rows))
        damaged = write([DAMAGE[damage](row) if n == at else row for n, row in enumerate(rows)])
        before, after = read(items, name, write(rows)), read(items, name, damaged)
        if before and after:
            compared += 1
            odd = rows[at][0].removesuffix(".mp4")
            others = [[item for item in found if item[0] != odd] for found in (before, after)]
            assert repr(others[0]) == repr(others[1]), f"seed {seed}: {name}\n{damaged}"
    assert compared > 70
