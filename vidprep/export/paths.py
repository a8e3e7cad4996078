"""This module spells an output's name the way that a list spelled its source's."""

import os
import posixpath

from vidprep.lists.matching import Match, normalise_path
from vidprep.manifest.records import Record, clip_step
from vidprep.sources.file_types import without_extension


def _under_new_root(listed: str, depth: int, source_root: str, out_root: str) -> str:
    """Rewrite the part of a listed path that stood for the source root, so that it leads to OUT."""
    root = listed.rsplit("/", depth)[0]
    if os.path.dirname(source_root) != os.path.dirname(out_root):
        return out_root
    around, name = posixpath.split(root)
    is_own_name = name == os.path.basename(source_root)
    return posixpath.join(around, os.path.basename(out_root)) if is_own_name else out_root


def listed_output_name(match: Match[str], record: Record, source_root: str, out_root: str) -> str:
    """Spell an output as its source was listed: as an id, a short path, or with backslashes."""
    listed, source, output = (
        normalise_path(match.reading),
        record.source_name,
        record.output_name or "",
    )
    is_lmdb_key = record.source_mtime is None
    is_file = not record.span or clip_step(record)  # A segment lies in a folder of its own.
    if (match.lacks_extension or is_lmdb_key) and is_file and not listed.endswith(".mp4"):
        output = without_extension(output)
    if match.base == "list":
        up = listed.count("../")
        name = "../" * up + output.split("/", source.count("/") - listed.count("/") + up)[-1]
    elif match.base == "root":
        name = f"{_under_new_root(listed, source.count('/') + 1, source_root, out_root)}/{output}"
    else:
        name = output.split("/", source.count("/") - listed.count("/"))[-1]
    if normalise_path(name) == listed:
        return match.reading
    if match.reading[:2] in ("./", ".\\") and not name.startswith("/"):
        name = f"./{name}"
    return name.replace("/", "\\") if "\\" in match.reading and "\\" not in source else name
