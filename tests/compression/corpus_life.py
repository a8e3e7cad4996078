"""A seeded state machine that changes one corpus, and checks after each step that nothing is lost.

test_corpus_life.py runs it in a process for which file permissions hold. To explore further, run
`python compression/corpus_life.py EXAMPLES SEED` in tests/, with that folder on PYTHONPATH.
"""

import json
import logging
import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from itertools import product
from pathlib import Path

from helpers import archive, contents
from hypothesis import HealthCheck, Phase, seed, settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from published import image, in_parts, parquet
from videos import make, numbers
from worker_reuse import reused_workers

import vidprep
from vidprep.compression.prune import prune
from vidprep.export.pack import pack
from vidprep.export.remap import remap

FOLDER, SPLIT, PARQUET = "frames", "parts/x.tar", "rows.parquet"
PARTS = [f"{SPLIT}.part0{n}" for n in range(3)]
ARCHIVE = "train/shard-000000.tar"
MEMBERS = ["a.mp4", "b.mp4"]
NAMES = ["a.mp4", "a.avi", "b.mkv", "train/shard-000000/a.mp4", ARCHIVE, FOLDER, SPLIT, PARQUET]
ARCHIVES = [ARCHIVE, SPLIT, PARQUET]
RECIPES = [{}, {"fps": 2}, {"chunk": 1}, {"keep_names": True}, {"keep_names": True, "chunk": 2}]
MISHAPS = ["touch", "remove", "lock", "unlock", "restart", "preallocate"]
FATES = st.permutations([*MISHAPS, None, 1, 2]).map(lambda fates: fates[: len(NAMES)])
"""One change for each of NAMES: a mishap, None for an empty file, or a new video's number."""
VIDEOS = {"mp4": [], "avi": [], "mkv": []}
"""Video n shows FRAMES[n] frame numbers from 100 * n."""
FRAMES = [25, 45, 65]
IMAGES = []
"""The same videos as lists of JPEG files."""
UNFINISHED = "unfinished"
BULK = [f"{n}.mp4" for n in range(12)]
seen = Counter()


class CorpusLife(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.src, self.out = self.root / "src", self.root / "out"
        self.files, self.content, self.unreadable = {}, {}, set()
        """Each source file's bytes, and its video's number, UNFINISHED, or None if it is empty."""
        self.lengths = {}
        """The number of source frames that each source's outputs were made from."""
        self.may_shrink = set()
        self.good = {}
        """The hashes of each source's outputs after the last step."""
        self.may_go, self.may_be_replaced = set(), set()
        self.own_caption, self.clock = None, 1e9

    def teardown(self):
        shutil.rmtree(self.root)

    def _write(self, name, data):
        (self.src / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / "new").write_bytes(data)
        os.replace(self.root / "new", self.src / name)  # A run may be reading it.
        self.files[name] = data
        self.unreadable.discard(name)

    def _files_of(self, name):
        """Return the files that one of NAMES now consists of, in their order."""
        return sorted(
            each for each in self.files if f"{each}/".startswith((f"{name}/", f"{name}.part"))
        )

    def _remove(self, files):
        for name in files:
            (self.src / name).unlink()
            del self.files[name]

    def _sources(self, names):
        return {
            source
            for name in names
            for source in ([f"{name}/{each}" for each in MEMBERS] if name in ARCHIVES else [name])
        }

    @initialize(recipe=st.sampled_from(RECIPES), fates=FATES)
    def start(self, recipe, fates):
        for number, name in enumerate(NAMES[1:]):
            self.add_or_change(name, number % len(FRAMES))
        self.change_caption("first")
        self.compress(recipe, overwrite=False, shard=None)
        # Hypothesis leaves some rules out of each example, so every example begins with them all.
        for step in (
            lambda: self.disturb_all_and_compress(fates, None, overwrite=False),
            lambda: self.prune(dry_run=False),
            lambda: self.swap_the_archive_during_a_run(1),
            lambda: self.swap_the_root("other names"),
            lambda: self.pack("packed"),
            lambda: self.remap("new.txt"),
        ):
            self.no_good_output_has_gone()
            step()

    @rule(name=st.sampled_from(NAMES), number=st.sampled_from([0, 1, 2, None]))
    def add_or_change(self, name, number, order=1):
        if name in ARCHIVES:
            # Its second member shows the next video, so that a mix-up of the two is seen.
            data = [b""] * 2 if number is None else (VIDEOS["mp4"] * 2)[number : number + 2]
            members = dict(list(zip(MEMBERS, data, strict=True))[::order])
            tar = archive(self.root / "scratch.tar", members).read_bytes()
            files = in_parts(tar, PARTS) if name == SPLIT else {name: tar}
            if name == PARQUET:
                files = {name: parquet({"video": [*members.values()], "path": [*members]})}
        elif name == FOLDER:
            self._remove(self._files_of(name))
            pictures = [b""] * 2 if number is None else IMAGES[number]
            files = {f"{name}/{n:02}.jpg": data for n, data in enumerate(pictures)}
        else:
            files = {name: b"" if number is None else VIDEOS[name[-3:]][number]}
        for file, data in files.items():
            self._write(file, data)
        self.unreadable.discard(name)
        self.content[name] = number

    @rule(name=st.sampled_from(NAMES), what=st.sampled_from(MISHAPS))
    def disturb(self, name, what):
        if not (files := self._files_of(name)):
            return
        path = self.src / files[0]
        if what == "touch":
            self.clock += 1
            os.utime(path, (self.clock, self.clock))
        elif what == "remove":
            self._remove(files)
            if name == FOLDER:
                path.parent.rmdir()
            del self.content[name]
        elif what in ("restart", "preallocate"):
            if len(files) > 1:  # Only the first few of them have arrived.
                self._remove(files[max(1, len(files) * 3 // 10) :])
            if name != FOLDER:
                data = self.files[files[0]]
                start = data[: len(data) * 3 // 10]
                self._write(files[0], start if what == "restart" else start.ljust(len(data), b"\0"))
            path.chmod(0o644)
            self.unreadable.discard(name)
            self.content[name] = UNFINISHED
        elif what == "lock":
            path.chmod(0)
            self.unreadable.add(name)
        else:
            path.chmod(0o644)
            self.unreadable.discard(name)

    @rule(text=st.sampled_from(["one", "two"]))
    def change_caption(self, text):
        self._write("b.txt", text.encode())

    @precondition(lambda self: (self.out / "b.txt").exists())
    @rule()
    def edit_the_copied_caption(self):
        self.own_caption = "my own"
        (self.out / "b.txt").write_text(self.own_caption)

    @rule(
        recipe=st.sampled_from([None, *RECIPES]),
        overwrite=st.booleans(),
        shard=st.sampled_from([None, None, "0/2", "1/2"]),
    )
    def compress(self, recipe, overwrite, shard, progress=None):
        readable = {n: v for n, v in self.content.items() if n not in self.unreadable}
        sound = self._sources(name for name in readable if isinstance(readable[name], int))
        unfinished = self._sources(name for name in readable if readable[name] == UNFINISHED)
        self.may_be_replaced = sound | unfinished
        self.may_shrink = self.may_be_replaced if overwrite else sound
        self.may_go = self._sources(readable) - sound if overwrite else set()
        chosen = {} if recipe is None else {"profile": "clip4clip", **recipe}
        settings = {"overwrite": overwrite, "shard": shard, "progress": progress, **chosen}
        settings["frame_folders"] = 30
        with suppress(vidprep.UsageError):
            result = vidprep.compress(self.src, self.out, copy_other=True, **settings)
            seen.update(compressed=result.compressed, kept=result.kept)
            seen.update(changed=result.failures.get("changed", 0))
            if shard is None and {"name-conflict", "changed"}.isdisjoint(result.failures):
                self._check_is_current(sound, overwrite)

    def _check_is_current(self, sources, overwrite):
        manifest = vidprep.Manifest(self.out)
        for source in sources:
            first = next(record for record in manifest if record.source == source)
            number = self.content[source if source in NAMES else source.rpartition("/")[0]]
            number = (number + source.endswith("/b.mp4")) % len(FRAMES)
            may_be_cut = source == FOLDER and FRAMES[number] < first.before.frames and not overwrite
            assert may_be_cut or numbers(manifest.path(first))[0] == 100 * number, source

    @rule(number=st.sampled_from(range(len(FRAMES))))
    def swap_the_archive_during_a_run(self, number):
        self.add_or_change(ARCHIVE, number)
        swaps = []

        def swap(progress):
            if not progress.searching and not swaps:
                swaps.append(self.add_or_change(ARCHIVE, number, order=-1))

        self.compress(None, overwrite=False, shard=None, progress=swap)

    @rule(other=st.sampled_from(["empty", "same names", "other names", "emptied folder"]))
    def swap_the_root(self, other):
        """Run both commands on a larger copy of the corpus, with something else mounted as SRC."""
        with tempfile.TemporaryDirectory() as folder, suppress(vidprep.UsageError):
            src, out = Path(folder, "src"), Path(folder, "out")
            shutil.copytree(self.out, out)
            names = [f"disk/{name}" for name in BULK]
            names += [
                name for name in self.good if name in NAMES[:4] and name not in self.unreadable
            ]
            self._fill(src, names, 2)
            header = json.loads((out / "vidprep.json").read_text())
            (out / "vidprep.json").write_text(json.dumps(header | {"source": str(src)}))
            vidprep.compress(src, out)
            before = contents(out)
            shutil.rmtree(src / "disk" if other == "emptied folder" else src)
            (src / "disk" if other == "emptied folder" else src).mkdir()
            self._fill(src, {"same names": names, "other names": ["new.mp4"]}.get(other, []), 0)
            for command in (lambda: prune(out), lambda: vidprep.compress(src, out)):
                try:
                    command()
                except (vidprep.UsageError, vidprep.StorageError):
                    seen.update(refused=1)
                at_risk = {name: own for name, own in before.items() if name.startswith("disk/")}
                assert at_risk and contents(out).items() >= at_risk.items()

    @staticmethod
    def _fill(src, names, number):
        for name in names:
            (src / name).parent.mkdir(parents=True, exist_ok=True)
            (src / name).write_bytes(VIDEOS[name[-3:]][number])

    @rule(fates=FATES, recipe=st.sampled_from(RECIPES), overwrite=st.booleans())
    def disturb_all_and_compress(self, fates, recipe, overwrite):
        self._disturb_all(fates)
        self.compress(recipe if overwrite else None, overwrite=overwrite, shard=None)

    def _disturb_all(self, fates):
        for name, fate in zip(NAMES, fates, strict=True):
            if isinstance(fate, str):
                self.disturb(name, fate)
            else:
                self.add_or_change(name, fate)

    @rule(dry_run=st.booleans())
    def prune(self, dry_run):
        gone = self.good.keys() - self._sources(self.content)
        if self.content.get(PARQUET, 0) is None and PARQUET not in self.unreadable:
            gone |= self.good.keys() & self._sources([PARQUET])  # Its rows are null.
        # An empty folder may be a mount point.
        folders = {source: (self.src / source.partition(".")[0]).parent for source in gone}
        gone = {source for source in gone if any(folders[source].iterdir())}
        self.may_go = set() if dry_run else gone
        with suppress(vidprep.UsageError):
            result = prune(self.out, dry_run=dry_run)
            assert gone <= set(result.sources)
            seen.update(pruned=len(self.may_go))

    @rule(dest=st.sampled_from(["packed", "src/train"]))
    def pack(self, dest):
        with suppress(vidprep.UsageError):
            if dest == "packed" or ARCHIVE in self.files:
                pack(self.out, self.root / dest, format="webdataset", overwrite=True)
                seen.update(packed=1)

    @rule(new=st.sampled_from(["new.txt", "src/b.txt", "src/a.avi"]))
    def remap(self, new):
        (self.root / "list.txt").write_text("".join(f"{name}\n" for name in self.good))
        with suppress(vidprep.UsageError):
            remap(self.out, self.root / "list.txt", self.root / new)
            names = (self.root / new).read_text().splitlines()
            assert sorted(names) == sorted(name for each in self.good.values() for name in each)
            seen.update(remapped=1)

    @invariant()
    def no_source_has_changed(self):
        present = {str(p.relative_to(self.src)) for p in self.src.rglob("*") if p.is_file()}
        assert present == self.files.keys()
        locked = [file for name in self.unreadable for file in self._files_of(name)[:1]]
        for name, data in self.files.items():
            (self.src / name).chmod(0o644)
            assert (self.src / name).read_bytes() == data
            (self.src / name).chmod(0 if name in locked else 0o644)

    @invariant()
    def no_good_output_has_gone(self):
        files, good, lengths = contents(self.out), {}, {}
        for record in vidprep.Manifest(self.out):
            if record.status == "ok":
                assert files.pop(record.output) == record.after.sha256
                good.setdefault(record.source, {})[record.output] = record.after.sha256
                lengths[record.source] = record.before.frames
        assert files.keys() <= {"b.txt", f"{FOLDER}/00.jpg"}  # One image alone is a side file.
        for source, outputs in self.good.items():
            if source in self.may_go:
                continue
            if source in self.may_be_replaced:
                assert source in self.may_shrink or lengths[source] >= self.lengths[source]
                assert source in good
            else:
                assert good.get(source) == outputs, source
        if self.own_caption:
            assert (self.out / "b.txt").read_text() == self.own_caption
        self.good, self.lengths = good, lengths
        self.may_go, self.may_be_replaced, self.may_shrink = set(), set(), set()


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        for (n, frames), (extension, own) in product(enumerate(FRAMES), VIDEOS.items()):
            path = Path(folder, f"{n}.{extension}")
            own.append(make(path, frames=frames, first=100 * n, size=(96, 64)).read_bytes())
    for n, frames in enumerate(FRAMES):
        IMAGES.append([image(100 * n + k, size=(96, 64)) for k in range(frames)])
    budget = settings(
        max_examples=int(sys.argv[1]),
        stateful_step_count=20,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with reused_workers():
        run_state_machine_as_test(seed(int(sys.argv[2]))(CorpusLife), settings=budget)
    sys.stdout.write(" ".join(sorted(+seen)))
