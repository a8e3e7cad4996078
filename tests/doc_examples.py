"""The `console` and `pycon` examples in the manual. Run this file to renew their output.

Each page starts in a folder of its own, which the docs call /data, with the demo's clips in
dataset/. `$ cat FILE` writes the file that it shows, unless a command has made it.
"""

import code
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import vidprep
from vidprep.diagnosis.demo import demo_clips

DOCS = Path(__file__).parent.parent / "docs"
_BLOCK = re.compile(r"(?<=```console\n)[^`]*|(?<=```pycon\n)[^`]*")
_STEP = re.compile(r"^(\$|>>>) (.*)\n((?:(?!\$ |>>> ).*\n)*)", re.MULTILINE)
PAGES = sorted(page for page in DOCS.rglob("*.md") if _BLOCK.search(page.read_text()))


def _shell(command, shown):
    if command.startswith("cat ") and not (file := Path(command.split()[1])).exists():
        file.write_text(shown)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    said = subprocess.run(
        command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert (said.returncode < 2 or "error: " in shown) and "Traceback" not in said.stderr, (
        said.stderr
    )
    return re.sub(r"vidprep: .* videos, .* a second.*\n", "", said.stdout)  # Progress is by time.


def _python(statement, interpreter):
    with redirect_stdout(io.StringIO()) as said:
        exec(code.compile_command(statement + "\n"), interpreter)
    return said.getvalue()


def rerun(page, clips, folder, keep=()):
    """Return a page with the output that its examples give now, but for commands in `keep`."""
    shutil.copytree(clips, folder / "dataset")
    text, interpreter = page.read_text(), {}
    first = _STEP.search(text)[2]
    if not first.startswith(("vidprep compress", "vidprep scan", "cat ")):
        vidprep.compress(folder / "dataset")

    def run(step):
        prompt, command, shown = step.groups()
        if command.startswith(keep):
            return step[0]
        said = _shell(command, shown) if prompt == "$" else _python(command, interpreter)
        return f"{prompt} {command}\n{said.replace(str(folder), '/data')}"

    with chdir(folder):
        return _BLOCK.sub(lambda block: _STEP.sub(run, block[0]), text)


if __name__ == "__main__":
    with demo_clips(None) as clips:
        for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
            with tempfile.TemporaryDirectory() as folder:
                page.write_text(rerun(page, clips, Path(folder)))
