"""An output's name, spelled the way that a list spelled its source."""

import os
import posixpath

from vidprep.corpus.matching import Match, tidy
from vidprep.corpus.naming import without_extension
from vidprep.records import Record


def _under_new_root(listed: str, depth: int, source_root: str, out_root: str) -> str:
    """The part of a listed path that stood for the source root, now leading to the output."""
    root = listed.rsplit("/", depth)[0]
    if os.path.dirname(source_root) != os.path.dirname(out_root):
        return out_root
    around, name = posixpath.split(root)
    is_own_name = name == os.path.basename(source_root)
    return posixpath.join(around, os.path.basename(out_root)) if is_own_name else out_root


def respelled(match: Match[str], record: Record, source_root: str, out_root: str) -> str:
    """An id stays an id, a short path stays short, and backslashes stay backslashes."""
    listed, source, output = tidy(match.reading), record.source_name, record.output_name or ""
    is_lmdb_key = record.source_mtime is None
    if (match.lacks_extension or is_lmdb_key) and not record.span and not listed.endswith(".mp4"):
        output = without_extension(output)
    if match.is_rooted:
        name = f"{_under_new_root(listed, source.count('/') + 1, source_root, out_root)}/{output}"
    else:
        name = output.split("/", source.count("/") - listed.count("/"))[-1]
    if tidy(name) == listed:
        return match.reading
    if match.reading[:2] in ("./", ".\\") and not name.startswith("/"):
        name = f"./{name}"
    return name.replace("/", "\\") if "\\" in match.reading and "\\" not in source else name
