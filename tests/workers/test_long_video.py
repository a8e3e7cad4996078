"""One long video takes the cores that are spare, with the same bytes, and shows its progress."""

import pytest
from helpers import contents, records, start, temporaries, timeless, wait_for, worker_encoding
from videos import H264, SLOWLY, make, numbers, packet_places

import vidprep


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    options = f"{H264} -x264-params keyint=110:open-gop=1"
    return make(tmp_path_factory.mktemp("long") / "a.mp4", options, frames=1800, size=(96, 64))


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
@pytest.mark.parametrize("layout", ["chunks", "segments"])
def test_more_workers_give_the_same_bytes(minute, tmp_path, engine, layout):
    settings = {"chunk": 5}
    if layout == "segments":
        rows = [f"a.mp4,{start},{start + 9}\n" for start in range(0, 50, 2)]
        (listed := tmp_path / "list.csv").write_text("".join(["path,start,end\n", *rows]))
        settings = {"list": listed, "start_column": "start", "end_column": "end"}
    one, many = tmp_path / "1", tmp_path / "4"
    for jobs, out in (1, one), (4, many):
        assert vidprep.compress(minute, out, fps=10, jobs=jobs, engine=engine, **settings).ok
    assert (contents(one), timeless(one)) == (contents(many), timeless(many))
    for record in records(many):
        assert numbers(many / record["output"]) == record["source_frames"]


def test_damage_in_one_part_gives_what_one_worker_gives(minute, src, tmp_path):
    data, (position, size) = bytearray(minute.read_bytes()), packet_places(minute)[1500]
    data[position : position + size] = bytes([255]) * size
    (src / "a.mp4").write_bytes(data)
    for jobs in (1, 4):
        result = vidprep.compress(src, tmp_path / str(jobs), chunk=5, fps=30, jobs=jobs)
        assert result.warnings == {"decode-errors": 12} and not temporaries(tmp_path / str(jobs))
    assert contents(tmp_path / "1") == contents(tmp_path / "4")


def sources_open(worker, path):
    return sum(file.path == str(path) for file in worker.open_files())


@pytest.mark.parametrize(
    ("flags", "due"),
    [(("--jobs", 3), 3), (("--jobs", 1), 1), (("--jobs", 3, "--max-memory", "80MB"), 1)],
    ids=["spare cores", "one core", "no memory"],
)
def test_it_takes_no_more_cores_and_memory_than_the_run_has(minute, out, flags, due):
    process = start("compress", minute, "-o", out, "--chunk", 15, *SLOWLY, *flags)
    try:
        worker = worker_encoding(minute, process)
        wait_for(lambda: sources_open(worker, minute) >= due)
        assert (sources_open(worker, minute), worker.num_threads()) == (due, due)
    finally:
        process.terminate()
        process.communicate()
    assert not temporaries(out)


def test_progress_moves_within_one_video(minute, out):
    seen = set()

    def watch(progress):
        assert progress.done == 0 and progress.underway < 1
        seen.add(progress.underway)
        if len(seen) > 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vidprep.compress(minute, out, fps=1000, preset="veryslow", progress=watch)
