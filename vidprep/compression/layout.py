"""A layout says how a source is divided into outputs: whole, in segments, chunks or clips."""

import re
from dataclasses import dataclass
from typing import Literal, Self, get_args

from vidprep.errors import UsageError

_Kind = Literal["whole", "segments", "chunks", "clips", "clips of segments"]


@dataclass(frozen=True)
class Layout:
    """All outputs of a corpus share one Layout. naming.py gives each kind its file names."""

    kind: _Kind = "whole"
    chunk_seconds: int | None = None

    @property
    def is_listed(self) -> bool:
        """Tell whether a list's times say what is cut from each source."""
        return self.kind in ("segments", "clips of segments")

    @property
    def has_clips(self) -> bool:
        return self.kind in ("clips", "clips of segments")

    def __str__(self) -> str:
        """Spell the layout as vidprep.json stores it."""
        return f"chunks of {self.chunk_seconds} s" if self.kind == "chunks" else self.kind

    @classmethod
    def parse(cls, stored: str) -> Self:
        """Read the spelling that `str` gives."""
        if chunks := re.fullmatch(r"chunks of (\d+) s", stored):
            return cls("chunks", int(chunks[1]))
        for kind in get_args(_Kind):
            if kind == stored != "chunks":
                return cls(kind)
        raise UsageError(f"the corpus has the unknown layout {stored!r}; upgrade vidprep")
