"""The corpora that each release wrote, and the commands that made them.

`python -m release.stored FOLDER`, run in tests/ with that release's vidprep, makes one of the
folders of COMMANDS in the current folder. Those that are here must never be made again or edited.
"""

import io
import os
import shlex
import sys
import tarfile
import zipfile
from pathlib import Path

from helpers import archive, copies, run, start, wait_for
from videos import H264, make

MTIME = 1_700_000_000
"""The modification time of every source, which git does not keep."""
SEGMENTS = "--list cuts.csv --start-column start --end-column end"
_FIRST = {
    "clip4clip": "src",
    "compact": "src --profile compact",
    "action": "src --profile action",
    "vlm": "src --profile vlm",
    "toml": "src --profile mine.toml",
    "flags": "src --fps 5 --crop --keep-names",
    "segments": f"src {SEGMENTS}",
    "chunks": "src --chunk 1",
    "copy-other": "src --copy-other",
    "archives": "archives --copy-other",
    "failed": "damaged --max-failures 1",
    "killed": "many --jobs 1",
}
_SECOND = {
    "whole": "src --copy-other",
    "segments": f"src {SEGMENTS}",
    "chunks": "src --chunk 1",
    "clips": "src --fps 10 --clip-frames 5 --copy-other",
    "fastest": "src --profile fastest",
    "archives": "archives",
    "kept": "archives --keep-archives",
    "failed": "damaged --max-failures 1",
}
_THIRD = {
    "whole": "src --copy-other",
    "num-frames": "src --num-frames 4",
    "frames": "frames --frame-folders 30000/1001",
    "split": "split --copy-other",
    "kept-split": "split --keep-archives",
    "parquet": "parquet",
}
COMMANDS = {"format1": _FIRST, "0.2": _SECOND, "0.3": _THIRD}
"""format1/ is from vidprep 0.1 (commit 6cc723a), 0.2/ from 87a0928, and 0.3/ from 9cb5fe1."""


EDITED = {
    "whole": {},
    "every-frame": {"fps": "source", "gop": 16},
    "chunks": {"fps": 5, "chunk": 1},
}
"""vidprep 0.1 made 0.1-edited/ with size=48 and these, from cases of tests/differential.py."""


def compress_words(release, name):
    return ["compress", *shlex.split(COMMANDS[release][name]), "-o", f"out/{name}"]


def _make_sources():
    small = {"size": (96, 64), "frames": 45}
    first = make(Path("src/a.mp4"), f"{H264} -crf 26", **small)
    second = make(Path("src/sub/b.avi"), "-q:v 8", fps=25, first=100, **small)
    Path("src/a.txt").write_text("a caption\n")
    Path("mine.toml").write_text("format = 1\nsize = 48\nfps = 7.5\ngop = 4\n")
    Path("cuts.csv").write_text("path,start,end\na.mp4,0.2,0.9\na.mp4,1,1.5\nsub/b.avi,0.5,1.5\n")
    copies(first, Path("damaged"), "a.mp4").joinpath("empty.mp4").touch()
    copies(first, Path("many"), "a.mp4", "b.mp4", "c.mp4")
    Path("archives").mkdir()
    with tarfile.open("archives/x.tar.gz", "w:gz") as tar:
        for name, data in {"0.mp4": first.read_bytes(), "0.cls": b"3"}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), MTIME
            tar.addfile(member, io.BytesIO(data))
    with zipfile.ZipFile("archives/y.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("1.avi"), second.read_bytes())


def _make_published_sources():
    from published import image, in_parts, parquet, write

    first, second = (Path("src", name).read_bytes() for name in ("a.mp4", "sub/b.avi"))
    frames = {f"{n:05}.jpg": image(n, size=(96, 64)) for n in range(0, 30, 5)}
    write(Path("frames/walk"), frames)
    archive(Path("frames/x.tar"), {f"run/{name}": data for name, data in frames.items()})
    whole = archive(Path("x.tar"), {"0.mp4": first, "0.cls": b"3", "1.avi": second})
    write(Path("split"), in_parts(whole.read_bytes(), ["x_part00.tar", "x_part01.tar"]))
    whole.unlink()
    cells = [{"bytes": first, "path": None}, {"bytes": second, "path": "b.avi"}]
    write(Path("parquet"), {"train.parquet": parquet({"video": cells, "label": [3, 4]})})


def _kill_after_the_first_record():
    process = start(*compress_words("format1", "killed"))
    out = Path("out/killed")
    wait_for(lambda: any(path.stat().st_size for path in out.glob(".vidprep-open-*")))
    process.kill()
    process.communicate()


if __name__ == "__main__":
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    _make_sources()
    _make_published_sources()
    for path in Path().rglob("*"):
        os.utime(path, (MTIME, MTIME))
    for corpus in COMMANDS[sys.argv[1]]:
        if corpus == "killed":
            _kill_after_the_first_record()
        else:
            run(*compress_words(sys.argv[1], corpus))
