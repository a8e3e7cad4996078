"""The pure rules of a rerun: the table in the manual, and random histories of a sample."""

import io
import json
import random
from collections import Counter
from functools import cache
from typing import NamedTuple

import pytest
from helpers import ROOT
from msgspec.structs import replace

from vidprep.compression import rules
from vidprep.compression.rules import Facts, Wholeness, may_remove, plan, settle
from vidprep.manifest.versions import Version, compare
from vidprep.media.description import VideoInfo
from vidprep.sources.unfinished import doubt_of_copy

RECORDED = Version(100, 1.0, sha256="old")
CHANGED = Version(90, 2.0, sha256="new")


class Case(NamedTuple):
    found: Version = CHANGED
    facts: Facts = Facts("ours")
    holds_name: bool = False
    fate: str = "present"


CASES = {
    "Is new, or its output is lost": Case(RECORDED, Facts("nothing")),
    "Is unchanged": Case(RECORDED),
    "Has a new modification time, and the same hash": Case(Version(100, 2.0, sha256="old")),
    "Has changed, and is whole": Case(Version(100, 2.0, sha256="new")),
    "Has changed, and may be unfinished": Case(facts=Facts("ours", is_doubted=True)),
    "Has changed, and is no longer a video": Case(facts=Facts("ours", "source")),
    "Has changed, but is unreadable or crashes the worker": Case(facts=Facts("ours", "machine")),
    "Has changed, but its video keeps an earlier output": Case(
        facts=Facts("ours", partner_stays=True)
    ),
    "Has changed, but you edited its copy": Case(facts=Facts("edited")),
    "Is a numbered Parquet row with another video now": Case(holds_name=True),
    "Is gone": Case(fate="gone"),
    "Is missing from an empty folder, or behind a broken link": Case(fate="emptied"),
}


def verdict(recorded, case, overwrite):
    """Ask the rules in the order in which a run does."""
    if case.fate != "present":
        return "keep"
    listed = replace(case.found, sha256=None)  # A listing has no hash.
    step = plan(
        compare(recorded, listed),
        is_current=case.facts.present != "nothing",
        holds_name=case.holds_name,
        overwrite=overwrite,
    )
    if step in ("skip", "refuse") or (step, compare(recorded, case.found)) == ("confirm", "same"):
        return "keep"
    return settle(case.facts, overwrite=overwrite)


def test_the_manuals_table_is_what_the_rules_decide():
    lines = (ROOT / "docs/reference/keeping.md").read_text().splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")][1:]
    words = {"publish": "writes", "keep": "keeps", "delete": "deletes"}
    words |= {"leave": "keeps", "remove": "deletes", "hold": "holds"}
    decided = [
        [
            name,
            words[verdict(RECORDED, case, overwrite=False)],
            words[verdict(RECORDED, case, overwrite=True)],
            words[may_remove(case.fate, is_expected=False)],
        ]
        for name, case in CASES.items()
    ]
    assert rows == decided


@pytest.mark.parametrize(
    ("outputs", "most"), [(1, 1), (2, 1), (10, 9), (11, 5), (12, 5), (1000, 499)]
)
def test_how_much_prune_deletes_unasked(outputs, most):
    allowed = [n for n in range(outputs + 1) if rules.may_prune(n, outputs, None)]
    assert allowed == [*range(most + 1)]
    assert rules.may_prune(outputs, outputs, outputs) and not rules.may_prune(1, outputs, 0)


def test_a_broken_link_is_held_whatever_the_limit():
    fates = ("emptied", "cut off")
    assert [may_remove(fate, is_expected=True) for fate in fates] == ["remove", "hold"]


VIDEOS = ["mp4", "stream", "frames", "member", "row"]
SIDE_FILES = ["caption", "json", "binary"]
MISHAPS = ["cut", "zeros", "page"]


class File(NamedTuple):
    """One version of a source: which `edit` it is, its `length` when whole, and any mishap."""

    kind: str
    edit: int
    length: int
    mishap: str | None = None

    @property
    def content(self):
        """How much of it can be used."""
        return {None: self.length, "page": 0}.get(self.mishap, self.length // 2)


@cache
def data(file):
    """Return a side file's bytes."""
    count = 40 * file.length
    whole = {
        "caption": f"Version {file.edit} of the words".encode() * count,
        "json": json.dumps({"edit": file.edit, "boxes": [*range(count * 5)]}).encode(),
        "binary": random.Random(file.edit).randbytes(count * 30).replace(b"\0", b"\1"),
    }[file.kind]
    start = whole[: len(whole) // 2 + 2]
    page = b"<html>404 Not Found</html>"
    return {None: whole, "cut": start, "zeros": start.ljust(len(whole), b"\0"), "page": page}[
        file.mishap
    ]


@cache
def is_doubted(old, new):
    """Give the rules the signs that this kind of file really shows of a mishap."""
    if new.kind in SIDE_FILES:
        return bool(doubt_of_copy("a.txt", io.BytesIO(data(old)), io.BytesIO(data(new))))
    has_length, warnings = new.kind in ("mp4", "member", "row"), []
    if new.mishap == "cut" and has_length:
        warnings = ["truncated"]
    if new.mishap == "zeros" and new.kind == "frames":
        warnings = ["missing-images"]
    has_zeros = new.mishap == "zeros" and new.kind != "frames"
    signs = Wholeness(warnings, has_zeros, has_length and new.mishap != "cut")
    # An index lists the frames that zeros have taken.
    counts = (each.content if each.mishap == "cut" else each.length for each in (old, new))
    before, now = (VideoInfo("h264", 8, 8, 1, count, count, count) for count in counts)
    return bool(rules.doubt_of_video(before, now, signs))


class Source:
    """A source's file in SRC, and what a run has made of it in OUT."""

    def __init__(self, kind):
        self.file = self.made_of = File(kind, 0, 8)
        self.mtime, self.fate, self.present, self.is_readable = 0, "present", "ours", True
        self.recorded = self.version()

    def version(self):
        file, crc = self.file, hash(self.file) if self.file.kind == "row" else None
        size = file.length if file.mishap == "zeros" else file.content
        if file.kind == "member":  # The program that wrote its tar fixes the members' times.
            return Version(size, 0, None, self.mtime, None, file)
        return Version(size, self.mtime, crc, None, None, file)

    def disturb(self, chance):
        event = chance.choice(["edit", "edit", "mishap", "mishap", "touch", "go", "out", "lock"])
        self.mtime += event in ("edit", "mishap", "touch")
        if event == "edit":
            self.file = File(self.file.kind, chance.randrange(3), chance.choice([4, 8, 12]))
            self.fate = "present"
        elif event == "mishap" and self.made_of and self.made_of.mishap is None:
            self.file = self.made_of._replace(mishap=chance.choice(MISHAPS))
        elif event == "go":
            self.fate = chance.choice(["gone", "emptied", "cut off"])
        elif event == "out" and self.file.kind in SIDE_FILES and self.present == "ours":
            self.present = "edited"
        elif event == "out":
            self.present, self.made_of = "nothing", None
        elif event == "lock":
            self.is_readable = not self.is_readable

    def is_doubted(self):
        has_changed = self.present == "ours" and self.file != self.made_of
        return has_changed and is_doubted(self.made_of, self.file)

    def rerun(self, overwrite, *, partner_is_doubted=False, partner_stays=False):
        is_bad = self.file.mishap == "page" and self.file.kind in VIDEOS
        fault = "machine" if not self.is_readable else "source" if is_bad else None
        facts = Facts(self.present, fault, partner_is_doubted or self.is_doubted(), partner_stays)
        case = Case(self.version(), facts, self.file.kind == "row", self.fate)
        decided = verdict(self.recorded, case, overwrite)
        if decided == "publish":
            self.present, self.made_of, self.recorded = "ours", self.file, case.found
        elif decided == "delete":
            self.present, self.made_of = "nothing", None
        return decided


def check_compress(video, side, overwrite, seen):
    before = [(each, each.made_of, each.present) for each in (video, side)]
    seen[video.rerun(overwrite, partner_is_doubted=side.is_doubted())] += 1
    stays = video.fate == "present" and video.made_of not in (None, video.file)
    seen[side.rerun(overwrite, partner_stays=stays)] += 1
    assert not stays or side.made_of == before[1][1]
    for each, old, present in before:
        new = each.made_of
        if present == "edited" or each.fate != "present" or not each.is_readable:
            assert new == old
        elif old and not overwrite:
            assert new and (new.content >= old.content or new.mishap is None)
            is_provable = new.kind not in ("stream", "frames")
            assert new.content >= old.content or is_provable
            assert new == old or new.kind != "row"
            seen["shorter"] += new.content < old.content
    # The rule must not be kept by doing nothing.
    is_sound = video.fate == "present" and video.is_readable and video.file.mishap is None
    is_free = video.file.kind in ("mp4", "member") and not side.is_doubted()
    assert video.made_of == video.file or not (is_sound and (overwrite or is_free))


def test_no_history_leaves_a_file_with_less():
    chance, seen = random.Random(0), Counter()
    for _ in range(100_000):
        sample = Source(chance.choice(VIDEOS)), Source(chance.choice(SIDE_FILES))
        for _ in range(3):
            for each in chance.choices(sample, k=2):
                each.disturb(chance)
            if chance.random() < 0.85:
                check_compress(*sample, chance.random() < 0.2, seen)
                continue
            for each in sample:
                if may_remove(each.fate, is_expected=False) == "remove":
                    assert each.fate == "gone"
                    each.present, each.made_of = "nothing", None
                    seen["pruned"] += 1
    assert (
        min(seen[key] for key in ("publish", "keep", "delete", "fail", "shorter", "pruned")) > 500
    )
