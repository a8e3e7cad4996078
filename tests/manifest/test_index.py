"""The index keeps the latest record of each source and span, whatever journal holds it."""

import itertools
import os

import msgspec
import pytest

from vidprep.manifest.index import open_index
from vidprep.manifest.records import Failed, Gone, failure, new_record
from vidprep.storage.local import LocalStore

RUN = "00000000-1-00000000"


def record(source, **fields):
    return Failed(source=source, status="failed", error=failure("html", "a page"), **fields)


def write(folder, name, *records):
    (folder / name).write_bytes(msgspec.json.Encoder().encode_lines(records))


def write_journal(folder, number, *records, state="done"):
    write(folder, f".vidprep-{state}-{RUN}-{number}.jsonl", *records)


def indexed(folder, **options):
    with open_index(LocalStore(str(folder)), **options) as index:
        return list(index.records())


@pytest.mark.parametrize("times", [(1, 2, 3), (5, 5, 5)])
def test_the_order_of_the_journals_does_not_matter(tmp_path, times):
    rivals = [record("a", written=t, recipe=f"{n}") for n, t in enumerate(times)]
    for order in itertools.permutations(rivals):
        for number, rival in enumerate(order):
            write_journal(tmp_path, number, rival)
        assert indexed(tmp_path) == [rivals[-1]]


def test_each_span_is_a_key_and_a_retirement_removes_only_its_own(tmp_path):
    spans = [None, (0, 5), (0, 10), (5, 10)]
    records = [record("a", span=span) for span in spans]
    retirement = Gone(source="a", status="retired", span=(0, 10), written=1)
    write_journal(tmp_path, 0, retirement, *reversed(records))
    assert [record.span for record in indexed(tmp_path)] == [None, (0, 5), (5, 10)]
    with open_index(LocalStore(str(tmp_path))) as index:
        assert index.records_of("a") == [*records[:2], retirement, records[3]]
        assert index.records_of("b") == []


def test_a_name_that_is_not_utf8_differs_from_its_escaped_spelling(tmp_path):
    raw = os.fsdecode(b"caf\xe9")
    lost = new_record(Failed, raw, status="failed", error=failure("missing", "gone"))
    write_journal(tmp_path, 0, lost, record("caf%E9"))
    with open_index(LocalStore(str(tmp_path))) as index:
        assert index.records_of(raw) == [lost] and len(list(index.records())) == 2
        assert (index.failed_with("missing", "empty"), index.failed_with("empty")) == ([raw], [])


def test_a_damaged_line_is_reported_and_a_torn_last_one_is_not(tmp_path, caplog):
    good = msgspec.json.encode(record("a")) + b"\n"
    (tmp_path / "manifest.jsonl").write_bytes(good + b'{"source":"b","sta')
    assert len(indexed(tmp_path)) == 1 and not caplog.text
    (tmp_path / "manifest.jsonl").write_bytes(b'\xff junk\n{"source":"c","status":"ok"}\n' + good)
    assert len(indexed(tmp_path)) == 1 and "a damaged line of manifest.jsonl" in caplog.text


def test_a_journal_that_may_still_grow_is_read_and_not_offered_for_removal(tmp_path):
    write_journal(tmp_path, 0, record("a"))
    write_journal(tmp_path, 1, record("b"), state="open")
    with open_index(LocalStore(str(tmp_path))) as index:
        assert len(list(index.records())) == 2
        assert [journal.state for journal in index.journals] == ["done"]


def test_a_journal_that_is_renamed_after_the_listing_is_still_read(tmp_path):
    class RacingStore(LocalStore):
        def open(self, name, *rest):
            if "-open-" in name:
                os.rename(tmp_path / name, tmp_path / name.replace("-open-", "-done-"))
            return super().open(name, *rest)

    write_journal(tmp_path, 0, record("a"), state="open")
    with open_index(RacingStore(str(tmp_path))) as index:
        assert [record.source for record in index.records()] == ["a"]
