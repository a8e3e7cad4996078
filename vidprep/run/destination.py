"""OUT during a run: refusing the wrong folder, recording, and tidying up."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from vidprep.corpus.header import HEADER, SNAPSHOT, Header, read_header
from vidprep.corpus.journal import Journal, list_journals
from vidprep.corpus.owner import scratch_folder, sweep
from vidprep.corpus.snapshot import publish_snapshot
from vidprep.errors import StorageError, UsageError
from vidprep.recipe import Recipe
from vidprep.records import Record, escape, is_utf8
from vidprep.run.job import Context
from vidprep.version import __version__

logger = logging.getLogger("vidprep")
# A stopped run merges its journals only if that is quick. The next run does it otherwise.
_QUICK_MERGE_BYTES = 8 << 20


def _differences(stored: Header, wanted: Header) -> list[str]:
    old = {**Recipe().as_dict(), **stored.recipe, "layout": stored.layout}
    new = {**wanted.recipe, "layout": wanted.layout}
    return [
        f"{key} is {old[key]} there and {new.get(key)} here"
        for key in old
        if old[key] != new.get(key)
    ]


class Destination:
    """Nothing is written until there is something to write."""

    def __init__(self, context: Context) -> None:
        self._context, self._out = context, context.out
        root = str(context.source.whole)
        self._wanted = Header(
            source=root if is_utf8(root) else escape(root),
            escaped=not is_utf8(root),
            recipe=context.recipe.as_dict(),
            layout=context.options.layout,
        )
        # Listed before the header is read: another shard writes its header first.
        visible = (name for name in self._out.top() if name[0] != "." and name != "lost+found")
        occupant = next(visible, None)
        self._stored = read_header(self._out)
        if not context.options.overwrite:
            self._refuse_another(occupant)
        self.journal = Journal(self._out, context.owner)
        self._is_open = False

    def _refuse_another(self, occupant: str | None) -> None:
        if self._stored is None and occupant:
            raise UsageError(
                f"{self._out} holds files that vidprep did not write, such as {occupant}; "
                "choose another folder, or add --overwrite"
            )
        if self._stored and (differences := _differences(self._stored, self._wanted)):
            raise UsageError(
                f"{self._out} was made with another recipe: {'; '.join(differences)}. "
                "Choose another folder, or add --overwrite to redo it"
            )

    def open(self) -> None:
        if self._is_open:
            return
        self._out.create()
        self._is_open = True
        self._sweep()
        stored, wanted = self._stored, self._wanted
        if stored and stored.source != wanted.source:
            logger.warning(
                "the source root was %s and is now %s; "
                "a differing video replaces the output of its name",
                stored.source,
                wanted.source,
            )
        if stored is None or stored.source != wanted.source or _differences(stored, wanted):
            header = msgspec.structs.replace(wanted, versions=self._versions())
            self._out.write(HEADER, header.encode(), self._context.owner)

    def _versions(self) -> dict[str, str]:
        import av

        versions = {
            "vidprep": __version__,
            "ffmpeg": av.ffmpeg_version_info,
            "pyav": av.__version__,
        }
        if binary := getattr(self._context.engine, "binary", None):
            versions["ffmpeg_binary"] = binary.version
        return versions

    def add(self, records: Sequence[Record]) -> None:
        self.open()
        self.journal.add(records)

    def _sweep(self) -> None:
        for folder in {self._out.temporary_folder, scratch_folder()}:
            sweep(folder, self._context.owner)

    def close(self) -> None:
        if self._is_open:
            self._sweep()
            self.journal.finish()
            publish_snapshot(self._out, self._context.owner)

    def abort(self, *, storage_works: bool) -> None:
        """Keep what was finished, in the little time that a stopped run has."""
        if not self._is_open:
            return
        self._sweep()
        is_local = self._out.local_path("") is not None
        with suppress(StorageError):
            if is_local or storage_works:
                self.journal.finish()
            if is_local and storage_works:
                names = [SNAPSHOT, *(journal.name for journal in list_journals(self._out))]
                stats = map(self._out.stat, names)
                if sum(stat.size for stat in stats if stat) < _QUICK_MERGE_BYTES:
                    publish_snapshot(self._out, self._context.owner)
