"""Of two runs that start at once with different recipes or sources, one ends in an error."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import contents, copies, race, records

import vidprep
from vidprep.manifest.header import claimed
from vidprep.storage.locations import open_store

NAMES = [f"{n}.mp4" for n in range(6)]


def at_once(src, out, *settings):
    """Start a shard with each of these settings, and return which of them succeed."""
    barrier = threading.Barrier(len(settings))

    def shard(number):
        share = {"shard": (number, len(settings)), "jobs": 1}
        barrier.wait(60)
        try:
            return vidprep.compress(src, out, **share, **settings[number]).ok
        except vidprep.UsageError as error:
            assert "another recipe" in str(error)
            return False

    with ThreadPoolExecutor(len(settings)) as threads:
        return list(threads.map(shard, range(len(settings))))


@pytest.mark.parametrize("rival", [{"fps": 2}, {"fps": 3, "chunk": 1}])
@pytest.mark.parametrize("attempt", range(3))
def test_only_one_recipe_gets_into_out(clip, src, out, rival, attempt):
    assert sorted(at_once(copies(clip, src, *NAMES), out, {"fps": 3}, rival)) == [False, True]
    assert len({(each["recipe"], each["span"] is None) for each in records(out)}) == 1
    assert not list(out.glob(".vidprep-claim-*"))


@pytest.mark.parametrize("attempt", range(3))
def test_only_one_dataset_gets_into_out(clip, src, out, attempt):
    splits = [copies(clip, src / split, "a.mp4", f"{split}.mp4") for split in ("train", "val")]
    (winner,) = race(splits, out)
    assert sorted(contents(out)) == ["a.mp4", f"{winner.name}.mp4"]
    assert vidprep.status(out).source == str(winner)


def test_shards_of_one_recipe_all_go_on(clip, src, out):
    assert at_once(copies(clip, src, *NAMES), out, {}, {}, {}) == [True] * 3
    assert len(vidprep.Clips(out)) == 6


def test_claims_of_other_settings_never_overlap(tmp_path):
    store, barrier, inside, most = open_store(tmp_path), threading.Barrier(2), set(), []

    def claim(settings):
        for _ in range(10):
            barrier.wait(60)
            with claimed(store, settings):
                inside.add(settings)
                store.write(settings, b"")
                most.append(len(inside))
                inside.remove(settings)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(claim, "ab"))
    assert most == [1] * 20


def test_a_run_whose_header_is_replaced_fails_and_the_mixture_is_refused(clip, src, out, tmp_path):
    copies(clip, src, *NAMES)
    rivals = []

    def interfere(progress):
        if not rivals:
            rivals.append(vidprep.compress(src, out, shard="1/2", fps=2, overwrite=True))

    with pytest.raises(vidprep.UsageError, match="another run has begun"):
        vidprep.compress(src, out, shard="0/2", progress=interfere)
    (listed := tmp_path / "list.txt").write_text("0.mp4\n")
    for use in (
        lambda: vidprep.Clips(out),
        lambda: vidprep.remap(out, listed, tmp_path / "new.txt"),
        lambda: vidprep.pack(out, tmp_path / "shards"),
    ):
        with pytest.raises(vidprep.UsageError, match="mixes recipes"):
            use()
    vidprep.compress(src, out, fps=2, overwrite=True)
    assert len(vidprep.Clips(out)) == 6
