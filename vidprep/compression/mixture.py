"""The check that all outputs of a corpus are of one recipe and one layout."""

from collections.abc import Iterable, Iterator

from vidprep.compression.layout import Layout
from vidprep.compression.naming import has_layout
from vidprep.errors import UsageError
from vidprep.manifest.header import Header
from vidprep.manifest.records import OK, Record
from vidprep.storage.store import Store


def unmixed(records: Iterable[Record], out: Store, header: Header) -> Iterator[Record]:
    """Yield a corpus's records, and raise UsageError at an output that is unlike the first."""
    layout, first = Layout.parse(header.layout), None
    for record in records:
        if record.status == OK:
            own = record.recipe, has_layout(record, layout)
            first = first or own
            if own != first:
                what = "layouts" if own[0] == first[0] else "recipes"
                raise UsageError(
                    f"{out} mixes {what}, so its frames would be mixed too; "
                    "finish compress --overwrite, or prune what is left over"
                )
        yield record


def check_unmixed(records: Iterable[Record], out: Store, header: Header) -> None:
    for _ in unmixed(records, out, header):
        pass
