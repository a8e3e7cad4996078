"""However a table is spelled or one row of it is damaged, it never gives other items."""

import csv
import io
import json
import random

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


def read(items, name, text):
    """Return each item's id and fields, or None if the list is refused."""
    try:
        return items(name, text)
    except vidprep.UsageError:
        return None


@pytest.mark.parametrize("first_seed", range(0, 600, 200))
def test_each_spelling_gives_the_tables_items_or_an_error(items, first_seed):
    refused = 0
    for seed in range(first_seed, first_seed + 200):
        chance = random.Random(seed)
        rows, (name, write) = random_table(chance), random_spelling(chance)
        found = read(items, name, write(rows))
        refused += found is None
        spelled = found and [(id, {k: str(v) for k, v in own.items()}) for id, own in found]
        clean = [(id.removesuffix(".mp4"), {"label": label}) for id, label in rows]
        assert spelled in (clean, None), f"seed {seed}: {name}\n{write(rows)}"
    assert refused < 40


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
