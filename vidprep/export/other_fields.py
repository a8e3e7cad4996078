"""The checks of the fields that `remap` leaves as they are, but which name files."""

import posixpath
from collections import Counter
from contextlib import suppress

from vidprep.corpus.lookup import Recorded
from vidprep.errors import UsageError, VidprepError, logger
from vidprep.lists.entries import videos_in
from vidprep.lists.matching import Matcher, Readings
from vidprep.lists.reading import ListReading
from vidprep.settings import option
from vidprep.sources.file_types import is_video
from vidprep.storage.store import Store
from vidprep.text import counted


def _lacking(out: Store, reading: ListReading, names: set[Readings]) -> set[Readings]:
    """Return the names that fit no file in OUT."""
    matcher: Matcher[None] = reading.new_matcher(names, out.root)
    for folder in out.walk() if names else ():
        for name in folder.files:
            matcher.offer(folder.prefix + name, None)
    matches = ((name, matcher.match(name)) for name in names)
    return {n for n, match in matches if not match or (match.lacks_extension and is_video(n[0]))}


def check_other_videos(recorded: Recorded, reading: ListReading) -> None:
    """Raise UsageError if a field that is not rewritten names a source, and no file in OUT."""
    fields = {(text,): column for column, text in reading.other_names() if "://" not in text}
    if not (lacking := _lacking(recorded.corpus.out, reading, {*fields})):
        return
    sources: Matcher[None] = reading.new_matcher(lacking)
    for name in recorded.videos().names():
        sources.offer(name, None)
    if any(is_video(name) for (name,) in lacking):  # Such a video may never have been compressed.
        with suppress(VidprepError):  # SRC may be gone.
            for name in videos_in(recorded.corpus.source_root(), recorded.corpus.out).names():
                sources.offer(name, None)
    # A word may be a video's id by chance, but then most of its field's values are not.
    values = Counter(fields.values())
    ids = Counter(column for name, column in fields.items() if sources.match(name))
    for (name,), column in fields.items():
        is_meant = is_video(name) or 2 * ids[column] > values[column]
        if (name,) in lacking and sources.match((name,)) and is_meant:
            columns = [*(field.column or field.template for field in reading.fields), column]
            columns = ["0", column] if reading.table.is_plain else columns
            raise UsageError(
                f"its field {column} names the video {name}, which the corpus lacks by that name. "
                f"Give {option('column', columns)} to compress and remap, or take that field out. "
                "A nested name needs a field of its own"
            )


def warn_of_missing_images(out: Store, reading: ListReading) -> None:
    """Warn of rows that name an image by a relative path, which OUT lacks."""
    rows = ((row, {*reading.images(row)}) for row in reading.table.rows if not row.dropped)
    named = [(row, images) for row, images in rows if images]
    names = {name for _, images in named for name in images}
    relative = (name for name in names if "://" not in name and not posixpath.isabs(name))
    lacking = _lacking(out, reading, {(name,) for name in relative})
    if found := [(row, n) for row, images in named for n in sorted(images) if (n,) in lacking]:
        count, (row, name) = counted(len({row for row, _ in found}), "row"), found[0]
        message = "in %s an image is not in the corpus, such as %s in %s; compress with %s"
        logger.warning(message, count, name, row.where, option("copy_other", True))
