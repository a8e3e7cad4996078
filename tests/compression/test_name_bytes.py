"""A name that is not UTF-8 may hold any byte, even 0xFF, which sorts after all the others."""

import tarfile

from helpers import archive, counts

import vidprep


def test_a_rerun_keeps_a_tar_member_whose_name_begins_with_the_highest_byte(clip, src, out):
    names = ["a.mp4", "\udcffb.mp4"]
    archive(src / "x.tar", dict.fromkeys(names, clip.read_bytes()))
    assert counts(vidprep.compress(src, out, keep_archives=True)) == (2, 0, 0)
    again = vidprep.compress(src, out)
    with tarfile.open(out / "x.tar", encoding="utf-8") as tar:
        assert tar.getnames() == names
    assert counts(again) == (0, 2, 0)
