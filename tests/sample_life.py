"""A state machine for videos with captions, in a folder, a folder of frames and a tar.

One SRC feeds two corpora, of which one keeps its tars. Each video and caption shows its version.
"""

import io
import re
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from helpers import archive, contents, packed, race
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from published import images, write
from videos import make, numbers

import vidprep

LOOSE, FRAMES, MEMBERS = "loose", "frames", ["x/0", "x/1", "x/2"]
SAMPLES = st.sampled_from([LOOSE, FRAMES, *MEMBERS])
PAGE, LENGTH = b"<html>404 Not Found</html>", 30
SETTINGS = {"unpacked": {"frame_folders": 30}, "kept": {"keep_archives": True}}


@cache
def video(version):
    with tempfile.TemporaryDirectory() as folder:
        return make(Path(folder, "a.mp4"), frames=LENGTH, first=100 * version).read_bytes()


@cache
def pictures(version):
    return images(FRAMES + "/{}.jpg", range(LENGTH), first=100 * version)


def caption(version):
    return f"This is version {version}. ".encode() * (40 - 10 * version)


@cache
def shown(data):
    return numbers(io.BytesIO(data))


class SampleLife(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.src = self.root / "src"
        self.files, self.gone, self.may_go = {}, set(), set()
        self.held = {name: {} for name in SETTINGS}

    def teardown(self):
        shutil.rmtree(self.root)

    def _compress(self):
        """Write the files to SRC, and run on both corpora."""
        shutil.rmtree(self.src, ignore_errors=True)
        write(self.src, {name: data for name, data in self.files.items() if name[0] != "x"})
        archive(self.src / "x.tar", {k[2:]: v for k, v in self.files.items() if k[0] == "x"})
        for name, own in SETTINGS.items():
            excluded = ["depth.mp4", *[FRAMES + "*"] * (name == "kept")]
            settings = {"fps": "source", "copy_other": True, "exclude": excluded, **own}
            vidprep.compress(self.src, self.root / name, **settings)

    def _put(self, sample, version):
        self.files |= pictures(version) if sample == FRAMES else {f"{sample}.mp4": video(version)}
        self.files[f"{sample}.txt"] = caption(version)
        self.gone.discard(sample)

    @initialize()
    def start(self):
        self.files = {"other.mp4": video(0), "depth.mp4": video(0), f"{FRAMES}/notes": b"mine"}
        for sample in (LOOSE, FRAMES, *MEMBERS):
            self._put(sample, 0)
        # Hypothesis leaves some rules out of each example, so every example begins with them all.
        for step in (
            self._compress,
            lambda: self.spoil_a_caption(LOOSE, "cut"),
            lambda: self.spoil_a_caption(MEMBERS[0], "page"),
            lambda: self.renew(MEMBERS[0], 1),
            self.cut_the_excluded_video,
            lambda: self.renew_but_spoil_the_video(MEMBERS[1], 1),
            lambda: self.renew_but_spoil_the_video(FRAMES, 2),
            lambda: self.renew(MEMBERS[1], 2),
            lambda: self.remove(MEMBERS[2]),
            lambda: self.remove(FRAMES),
            self.prune,
            self.race_two_splits,
            lambda: self.prune_a_swapped_root(3, 3),
            lambda: self.prune_a_swapped_root(12, 6),
        ):
            step()
            self.no_sample_has_less()

    @rule(sample=SAMPLES, version=st.integers(0, 2))
    def renew(self, sample, version):
        self._put(sample, version)
        self._compress()
        assert self._samples("unpacked")[sample] == {"video": version, "caption": version}

    @rule(sample=SAMPLES, how=st.sampled_from(["cut", "page"]))
    def spoil_a_caption(self, sample, how):
        version = self.held["unpacked"].get(sample, {}).get("caption")
        if version is not None and sample not in self.gone:
            self.files[f"{sample}.txt"] = PAGE if how == "page" else caption(version)[:300]
            self._compress()

    @rule()
    def cut_the_excluded_video(self):
        self.files["depth.mp4"] = video(1)[: len(video(1)) // 2]
        self._compress()

    @rule(sample=SAMPLES, version=st.integers(0, 2))
    def renew_but_spoil_the_video(self, sample, version):
        if sample not in self.held["unpacked"]:
            return
        self._put(sample, version)
        if sample == FRAMES:
            for name in [*pictures(version)][10:12]:
                del self.files[name]
        else:
            self.files[f"{sample}.mp4"] = PAGE
        self._compress()

    @rule(sample=st.sampled_from([LOOSE, FRAMES, *MEMBERS[1:]]))
    def remove(self, sample):
        is_ours = re.compile(rf"{sample}(\.|/\d)").match
        self.files = {name: data for name, data in self.files.items() if not is_ours(name)}
        self.gone.add(sample)
        self._compress()

    @rule()
    def prune(self):
        self.may_go = set(self.gone)
        for name in SETTINGS:
            vidprep.prune(self.root / name, max_delete=4)
            assert self.gone.isdisjoint(self._samples(name))

    @rule()
    def race_two_splits(self):
        with tempfile.TemporaryDirectory() as folder:
            splits = [write(Path(folder, f"{n}"), {"a.mp4": video(n)}) for n in range(2)]
            (winner,) = race(splits, Path(folder, "out"))
            assert numbers(Path(folder, "out/a.mp4"))[0] == 100 * int(winner.name)

    @rule(outputs=st.sampled_from([2, 10, 12]), lost=st.just(12))
    def prune_a_swapped_root(self, outputs, lost):
        with tempfile.TemporaryDirectory() as folder:
            src, out, names = Path(folder, "src"), Path(folder, "out"), range(outputs)
            vidprep.compress(write(src, {f"{n}.mp4": video(0) for n in names}), out)
            shutil.rmtree(src)
            write(src, {f"{n}.mp4": video(0) for n in [*names[lost:], "another"]})
            with suppress(vidprep.UsageError):
                vidprep.prune(out)
            assert len(contents(out)) == outputs

    def _samples(self, corpus):
        """Return the versions of each sample's video and caption in OUT, which must be whole."""
        out, samples = self.root / corpus, {}
        files = {name: (out / name).read_bytes() for name in contents(out)}
        files |= {f"x/{name}": data for name, data in packed(out).items()}
        assert files["depth.mp4"] == video(0)
        for sample in (LOOSE, *MEMBERS, *[FRAMES] * (corpus == "unpacked")):
            if data := files.get(f"{sample}.mp4"):
                first = shown(data)[0]
                assert shown(data) == [*range(first, first + LENGTH)]
                samples[sample] = {"video": first // 100}
            if (text := files.get(f"{sample}.txt")) is not None:
                version = [*map(caption, range(3))].index(text)
                samples.setdefault(sample, {})["caption"] = version
        return samples

    @invariant()
    def no_sample_has_less(self):
        for corpus, before in self.held.items():
            self.held[corpus] = now = self._samples(corpus)
            assert before.keys() - self.may_go <= now.keys()
            assert all(each["video"] == each["caption"] for each in now.values())
        self.may_go = set()
