"""Journals are written without locks, rotated, and merged without losing a record."""

import os
import subprocess
import sys

import msgspec
import pytest
from helpers import copies, records

import vidprep
from vidprep.manifest import journal as journal_module
from vidprep.manifest.journal import Journal, list_journals, unfinished_runs
from vidprep.manifest.merge import merge_journals, read_records
from vidprep.manifest.records import Failed, failure
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import open_store
from vidprep.storage.own_files import new_run_id

ELSEWHERE = "00000000-1-00000000"
"""The id of a run on another machine."""


class FakeTime:
    now = 1_700_000_000.0

    def time(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(journal_module, "time", fake := FakeTime())
    return fake


@pytest.fixture
def local(tmp_path):
    return open_store(tmp_path)


@pytest.fixture(params=["local", pytest.param("remote", marks=pytest.mark.needs("fsspec"))])
def store(request, tmp_path):
    return open_store(tmp_path if request.param == "local" else f"memory://{tmp_path}")


def record(name):
    return Failed(source=name, status="failed", error=failure("html", "a page"))


def sources(store):
    return [each.source for each in read_records(store)]


def states(store):
    return sorted(each.state for each in list_journals(store))


def test_a_record_is_visible_as_soon_as_it_is_added(local):
    journal = Journal(local, new_run_id())
    journal.add([record("a")])
    assert (sources(local), states(local), unfinished_runs(local)) == (["a"], ["open"], 1)
    journal.close()
    assert (sources(local), states(local), unfinished_runs(local)) == (["a"], ["done"], 0)


def test_a_run_without_records_leaves_no_journal(store):
    journal = Journal(store, new_run_id())
    journal.add([])
    journal.rotate()
    journal.close()
    assert states(store) == []


def test_an_old_journal_is_closed_and_never_written_again(local, clock):
    journal = Journal(local, new_run_id())
    journal.add([record("a")])
    clock.now += 299
    journal.add([record("b")])
    assert states(local) == ["open"]
    clock.now += 2
    journal.add([record("c")])
    _, part = sorted(list_journals(local), key=lambda each: each.state)
    assert part.state == "part" and local.read(part.name).count(b"\n") == 2
    assert sources(local) == ["a", "b", "c"]
    journal.close()


def test_a_long_run_joins_its_parts_in_tiers(store, clock):
    journal, names = Journal(store, new_run_id()), [f"{n:03d}" for n in range(16 * 16 + 16 + 1)]
    for name in names:
        journal.add([record(name)])
        clock.now += 301
        journal.rotate()
    lengths = sorted(store.read(each.name).count(b"\n") for each in list_journals(store))
    assert (lengths, unfinished_runs(store)) == ([1, 16, 256], 1)
    journal.close()
    assert (sources(store), unfinished_runs(store)) == (names, 0)


def test_parts_that_another_run_merged_are_not_lost_in_a_join(store, clock):
    journal, names = Journal(store, new_run_id()), [f"{n:02d}" for n in range(20)]
    for name in names:
        journal.add([record(name)])
        clock.now += 301
        journal.rotate()
        if name == "09":
            merge_journals(store)
    journal.close()
    merge_journals(store)
    assert (sources(store), states(store)) == (names, ["base"])


def test_a_merge_leaves_the_open_journal_of_a_live_run(local, tmp_path):
    live, ended = Journal(local, new_run_id()), Journal(local, new_run_id())
    live.add([record("a")])
    ended.add([record("b")])
    ended.close()
    merge_journals(local)
    assert states(local) == ["base", "open"] and len(records(tmp_path)) == 2
    live.add([record("c")])
    live.close()
    merge_journals(local)
    assert [each["source"] for each in records(tmp_path)] == ["a", "b", "c"]


def test_a_merge_takes_the_journal_of_a_run_that_died_here(local):
    script = "from vidprep.storage.own_files import new_run_id; print(new_run_id())"
    dead = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    local.write(f".vidprep-open-{dead}-0.jsonl", msgspec.json.encode(record("a")) + b'\n{"sou')
    merge_journals(local)
    assert (sources(local), states(local)) == (["a"], ["base"])


def test_a_journal_from_another_machine_is_merged_at_once_and_removed_after_hours(local, tmp_path):
    journal = Journal(local, ELSEWHERE)
    journal.add([record("a")])
    merge_journals(local)
    assert "open" in states(local) and len(records(tmp_path)) == 1
    os.utime(next(tmp_path.glob(".vidprep-open-*")), (1, 1))
    merge_journals(local)
    journal.close()  # Its writer wakes up to find it gone.
    assert (sources(local), states(local)) == (["a"], ["base"])


def test_a_cached_listing_of_merged_journals_hides_no_record(clip, src, out, monkeypatch, caplog):
    vidprep.compress(copies(clip, src, "a.mp4"), out)
    cached = os.listdir(out)
    vidprep.compress(copies(clip, src, "b.mp4"), out)
    with (
        monkeypatch.context() as patch
    ):  # As sshfs answers, some seconds after another host's merge.
        patch.setattr(
            LocalStore, "list_root", lambda _, start="": (n for n in cached if n.startswith(start))
        )
        assert len(vidprep.Clips(out)) == vidprep.status(out).done == 2
        results = [vidprep.compress(src, out, shard=f"{n}/2", dry_run=True) for n in range(2)]
    assert sum(each.skipped for each in results) == 2 and "damaged" not in caplog.text
