"""A layout says how a source is divided into outputs: whole, in segments or in chunks."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from vidprep.errors import UsageError


@dataclass(frozen=True)
class Layout:
    """All outputs of a corpus share one Layout. naming.py gives each kind its file names."""

    kind: Literal["whole", "segments", "chunks"] = "whole"
    chunk_seconds: int | None = None

    def __str__(self) -> str:
        """Spell the layout as vidprep.json stores it."""
        return f"chunks of {self.chunk_seconds} s" if self.kind == "chunks" else self.kind

    @classmethod
    def parse(cls, stored: str) -> Self:
        """Read the spelling that `str` gives."""
        if stored == "whole":
            return cls("whole")
        if stored == "segments":
            return cls("segments")
        if chunks := re.fullmatch(r"chunks of (\d+) s", stored):
            return cls("chunks", int(chunks[1]))
        raise UsageError(f"the corpus has the unknown layout {stored!r}; upgrade vidprep")
