"""bench times both sides with real readers."""

import pytest
from helpers import copies, run, run_json
from videos import make

import vidprep


@pytest.mark.fresh_workers
def test_bench_measures_each_combination(corpus):
    flags = (
        "--reader",
        "decord",
        "--reader",
        "vidprep",
        "--workers",
        "1,2",
        "--sample",
        2,
        "--seconds",
        900,
    )
    results = run_json("bench", corpus / "out", *flags)["results"]
    assert [(r["reader"], r["workers"], r["sampler"], r["clips"]) for r in results] == [
        (reader, workers, "uniform:8", 2) for reader in ("decord", "vidprep") for workers in (1, 2)
    ]
    for result in results:
        before, after = result["before"], result["after"]
        assert result["speedup"] == pytest.approx(
            before["cpu_ms_per_clip"] / after["cpu_ms_per_clip"], 0.01
        )
        assert all(value > 0 for value in (*before.values(), *after.values()))
    assert [result["after"]["peak_threads"] for result in results[2:]] == [1, 2]


def test_bench_pairs_by_name_and_leaves_out_what_a_reader_cannot_read(corpus, src, out):
    copies(corpus / "src/a.mp4", src, "a.mp4")
    copies(corpus / "out/a.mp4", out, "a.mp4", "av1.mp4")
    make(src / "av1.mkv", "-c:v libaom-av1 -usage realtime -cpu-used 8 -pix_fmt yuv420p")
    (result,) = vidprep.bench(out, source=src, sampler="clip:4x2", seconds=900).results
    assert (result.clips, list(result.unreadable), result.payback_epochs) == (1, ["av1.mkv"], None)
    assert result.unreadable["av1.mkv"].endswith("reader='pyav' can read it")
    assert (result.before.bytes, result.after.bytes) == tuple(
        (f / "a.mp4").stat().st_size for f in (src, out)
    )


def test_bench_says_what_it_times_and_runs_a_round_however_little_time_it_has(corpus):
    said = run("bench", corpus / "out", "--seconds", 0.001).stdout
    assert "decoding alone" in said and "1 clip, 1 round" in said
