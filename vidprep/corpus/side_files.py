"""The rule for which video a side file, such as a caption or subtitles, belongs to."""

from collections.abc import Container

from vidprep.corpus.naming import base_name
from vidprep.manifest.records import Record, clip_step
from vidprep.sources.file_types import without_extension

# Subtitles and sound are timed for the whole video, so they would be wrong beside a clip.
CAPTION_EXTENSIONS = (".txt", ".text", ".caption", ".cls", ".json", ".yaml")


def owning_stem(side_file: str, video_stems: Container[str]) -> str | None:
    """Return the longest of the videos' stems that a side file's name extends after a dot.

    `a.en.auto.vtt` belongs to `a.en.mp4` if there is one, and else to `a.mp4`.
    """
    folder, slash, stem = side_file.rpartition("/")
    while stem := stem.rpartition(".")[0]:
        if folder + slash + stem in video_stems:
            return folder + slash + stem
    return None


def stem_in_out(record: Record) -> str:
    """Return the stem for a record's captions in OUT: the clip's, or else the whole video's."""
    name = record.output_name if clip_step(record) else base_name(record)
    return without_extension(name or "")
