"""Checks that keep a run out of an OUT that holds its sources, or somebody else's work."""

import os
import re
from contextlib import suppress

from vidprep.compression.job import Run
from vidprep.compression.same_dataset import is_same_dataset, is_same_root
from vidprep.corpus.layout import stored_layout
from vidprep.corpus.naming import default_output_root
from vidprep.errors import UsageError, logger
from vidprep.manifest.header import Header, read_header
from vidprep.recipe import CODEC_KEYS, Recipe
from vidprep.settings import option
from vidprep.sources.fetching import Fetcher
from vidprep.sources.source import SourceRoot
from vidprep.storage.locations import Location, is_same_place, lies_in, open_store, shows_files_of
from vidprep.storage.own_files import SNAPSHOT
from vidprep.storage.store import Store
from vidprep.text import escape_if_needed, is_utf8, name_of_path


def check_root_is_there(src: Location, out: Location | None) -> None:
    """Raise SourceRootGone if `src` is a missing or empty local folder that `out` was made from."""
    root = open_store(src)
    if not root.is_local or os.path.isfile(root.root):
        return
    with suppress(OSError), os.scandir(root.root) as entries:
        if next(entries, None):
            return
    stored = read_header(
        default_output_root(SourceRoot(root, root)) if out is None else open_store(out)
    )
    if stored and stored.source_root == root.root:
        SourceRoot(root, root).check_reachable()


def _overlap_error(source: SourceRoot, out: Store) -> UsageError:
    return UsageError(
        f"the source {source.whole} is, or lies in, the output {out}; "
        "outputs could replace sources, so choose another output folder"
    )


def check_apart(source: SourceRoot, out: Store) -> None:
    out.check_can_hold_a_corpus()
    if out.is_local and os.path.lexists(out.root) and not os.path.isdir(out.root):
        raise UsageError(f"the output {out} exists and is not a folder")
    if lies_in(source.whole, out) or is_same_place(source.store, out):
        raise _overlap_error(source, out)


def header_for(run: Run) -> Header:
    """Return the header that describes this run, without the versions of its software."""
    # A URL with a user name and no password stays whole, so `verify` and `prune` can log in.
    login = re.match(r"(sftp|ssh|smb)://[^/:@]*@[^@?]*$", run.source.whole.root)
    root = login[0] if login else name_of_path(str(run.source.whole))
    return Header(
        source=escape_if_needed(root),
        escaped=not is_utf8(root),
        profile=run.profile and escape_if_needed(os.path.basename(run.profile)),
        recipe=run.recipe.as_dict(),
        layout=str(run.layout),
        keep_archives=run.layout.keeps_tars,
        exclude=run.options.exclude,
        frame_folders=run.options.frame_folders,
    )


def _shown(value: object) -> object:
    return "unset" if value is None else value


def recipe_differences(stored: Header, wanted: Header) -> list[str]:
    old = {**Recipe().as_dict(), **stored.recipe, "layout": stored.layout}
    new = {**wanted.recipe, "layout": wanted.layout}
    if stored.frame_folders:
        old["frame_folders"], new["frame_folders"] = stored.frame_folders, wanted.frame_folders
    if old["codec"] != new["codec"]:  # Codec-specific keys cannot be compared.
        old = {key: old[key] for key in old if not any(key in keys for keys in CODEC_KEYS.values())}
    return [
        f"{key} is {_shown(old[key])} there and {_shown(new.get(key))} here"
        for key in old
        if old[key] != new.get(key)
    ]


def check_no_rival(run: Run, *, is_new: bool = False) -> Header | None:
    """Return OUT's header or None. Raise UsageError if a run with other settings wrote it."""
    stored = read_header(run.out)
    if is_new and stored and not is_same_root(run.source, stored):
        raise UsageError(
            f"another run has begun {run.out} from {stored.source}; choose another folder"
        )
    differences = recipe_differences(stored, header_for(run)) if stored else []
    if stored and stored.keep_archives != run.layout.keeps_tars:
        differences.append("only one of them keeps archives")
    if differences:
        raise UsageError(
            f"another run has begun {run.out} with another recipe: {'; '.join(differences)}. "
            f"Give every shard the same settings; {option('overwrite', True)} redoes what differs"
        )
    return stored


def _is_folder_of_sources(run: Run) -> bool:
    """Tell whether an OUT with no manifest lies in SRC, or with `overwrite` is linked from it."""
    if run.out.stat(SNAPSHOT):  # Only its header is lost.
        return False
    source = run.source
    may_link = run.options.overwrite and source.whole.is_local and not source.only
    folders = source.store.walk(avoid=run.out) if may_link else ()
    return lies_in(run.out, source.whole) or any(folder.leads_to_avoided for folder in folders)


def check_output(run: Run, fetcher: Fetcher) -> Header | None:
    """Return OUT's header. Raise if OUT holds sources, or without `overwrite` other work."""
    # Listed before the header is read, because another shard writes its header first.
    visible = (name for name in run.out.list_root() if name[0] != "." and name != "lost+found")
    occupant = next(visible, None)
    stored, overwrite = read_header(run.out), option("overwrite", True)
    if occupant and not stored and _is_folder_of_sources(run):
        raise UsageError(
            f"the output {run.out} is a folder of the source, and holds {occupant}; "
            "outputs could replace sources, so choose another output folder"
        )
    differences = "; ".join(recipe_differences(stored, header_for(run))) if stored else ""
    if run.options.overwrite:
        may_replace = occupant and not run.options.dry_run
        if may_replace and shows_files_of(run.source.store, run.out):
            raise _overlap_error(run.source, run.out)
        if differences:
            logger.warning("%s redoes %s: %s", overwrite, run.out, differences)
        return stored
    if stored is None and occupant:
        raise UsageError(
            f"{run.out} holds files that vidprep did not write, such as {occupant}; "
            f"choose another folder, or add {overwrite}"
        )
    if stored and differences:
        advice = "Choose"
        if stored_layout(stored).has_segments and not run.layout.has_segments:
            advice = f"To resume it, give its {option('list')} and columns again. Otherwise choose"
        raise UsageError(
            f"{run.out} was made with another recipe: {differences}. "
            f"{advice} another folder, or add {overwrite} to redo it"
        )
    if stored and not is_same_dataset(fetcher, run.out, stored):
        raise UsageError(
            f"{run.out} was made from {stored.source}, and {run.source.whole} holds other videos. "
            f"Choose another folder, or add {overwrite}: outputs of the same "
            "names are then replaced, and the other videos count as gone"
        )
    return stored
