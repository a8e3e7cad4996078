"""A listed name finds the closest source, in whatever order the sources are found."""

import itertools

import pytest

from vidprep.lists.matching import Match, Matcher


@pytest.mark.parametrize(
    ("listed", "sources", "meant"),
    [
        ("a.mp4", ["a.mp4", "x/a.mp4", "a.mp4.avi"], ["a.mp4"]),
        ("a", ["a.avi", "x/a.mp4"], ["a.avi"]),
        ("a", ["a.avi", "a.mp4"], ["a.avi", "a.mp4"]),
        ("a.mp4", ["x/a.mp4", "y/a.mp4"], ["x/a.mp4", "y/a.mp4"]),
        ("x/a", ["top/x/a.mp4", "y/a.mp4", "ax/a.mp4"], ["top/x/a.mp4"]),
        ("a", ["a.txt", "ba.mp4"], []),
        ("a.avi", ["a.mp4"], []),
        ("7", ["007.mp4"], []),
        (".\\x\\a.mp4", ["x/a.mp4"], ["x/a.mp4"]),
        ("cafe\u0301.mp4", ["caf\u00e9.mp4"], ["caf\u00e9.mp4"]),
        ("/data/raw/a.mp4", ["a.mp4", "x/a.mp4"], ["a.mp4"]),
        ("/moved/raw/a.mp4", ["a.mp4", "x/a.mp4"], ["a.mp4"]),
        ("/elsewhere/a.mp4", ["a.mp4"], []),
        ("caf\u00e9.mp4", ["cafe\u0301.mp4", "caf\u00e9.mp4"], ["caf\u00e9.mp4"]),
        ("raw/a.mp4", ["a.mp4"], ["a.mp4"]),
        ("raw/a.mp4", ["a.mp4", "raw/a.mp4"], ["raw/a.mp4"]),
    ],
)
def test_the_closest_source_wins(listed, sources, meant):
    for order in itertools.permutations(sources):
        matcher = Matcher([(listed,)], "/data/raw")
        for name in order:
            matcher.offer(name, None)
        match = matcher.match((listed,))
        assert sorted(match.sources if match else []) == meant


def test_only_a_full_path_is_certain_before_all_sources_are_seen():
    matcher = Matcher([("x/a.mp4",), ("a.mp4",), ("x/a",)], "/data/raw")
    assert matcher.offer("x/a.mp4", None) == [("x/a.mp4",)]
    assert matcher.lists_exactly("x/a.mp4") and not matcher.lists_exactly("y/a.mp4")


def test_the_first_reading_that_fits_wins_and_the_match_tells_how():
    readings = ("raw/clip 2 5", "raw/clip 2", "raw/clip")
    matcher = Matcher([readings], "/data/raw")
    matcher.offer("clip.mp4", "short")
    matcher.offer("clip 2.mp4", "long")
    assert matcher.match(readings) == Match("raw/clip 2", True, "root", {"clip 2.mp4": "long"})
