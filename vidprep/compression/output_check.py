"""These checks keep a run out of an OUT that holds its sources, or somebody else's work."""

import os

from vidprep.compression.job import Run
from vidprep.errors import UsageError
from vidprep.manifest.header import Header, read_header
from vidprep.recipe import Recipe
from vidprep.sources.root import SourceRoot
from vidprep.storage.local import LocalStore, is_within
from vidprep.storage.store import Store
from vidprep.text import escape_if_needed, is_utf8


def check_apart(source: SourceRoot, out: Store) -> None:
    inner, outer = source.whole.root, out.root
    if isinstance(out, LocalStore):
        inner, outer = os.path.realpath(inner), os.path.realpath(outer)
        if os.path.lexists(out.root) and not os.path.isdir(out.root):
            raise UsageError(f"the output {out} exists and is not a folder")
    if is_within(inner, outer):
        raise UsageError(
            f"the source {source.whole} is, or lies in, the output {out}; "
            "outputs could replace sources, so choose another output folder"
        )


def header_for(run: Run) -> Header:
    """Return the header that describes this run, without the versions of its software."""
    root = str(run.source.whole)
    return Header(
        source=escape_if_needed(root),
        escaped=not is_utf8(root),
        recipe=run.recipe.as_dict(),
        layout=str(run.options.layout),
    )


def recipe_differences(stored: Header, wanted: Header) -> list[str]:
    old = {**Recipe().as_dict(), **stored.recipe, "layout": stored.layout}
    new = {**wanted.recipe, "layout": wanted.layout}
    return [
        f"{key} is {old[key]} there and {new.get(key)} here"
        for key in old
        if old[key] != new.get(key)
    ]


def check_output(run: Run) -> Header | None:
    """Return OUT's header. Without `--overwrite`, refuse foreign files and another recipe."""
    # Listed before the header is read, because another shard writes its header first.
    visible = (name for name in run.out.list_root() if name[0] != "." and name != "lost+found")
    occupant = next(visible, None)
    stored = read_header(run.out)
    if run.options.overwrite:
        return stored
    if stored is None and occupant:
        raise UsageError(
            f"{run.out} holds files that vidprep did not write, such as {occupant}; "
            "choose another folder, or add --overwrite"
        )
    if stored and (differences := recipe_differences(stored, header_for(run))):
        raise UsageError(
            f"{run.out} was made with another recipe: {'; '.join(differences)}. "
            "Choose another folder, or add --overwrite to redo it"
        )
    return stored
