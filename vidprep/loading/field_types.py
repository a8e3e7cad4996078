"""The one type that a list's field has in every item of a dataset, so that batches collate."""

import json
import re
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from vidprep.lists.table import LABEL_WORDS, column_key
from vidprep.loading.flat_lists import Texts

T = TypeVar("T")
_KINDS = re.compile(
    r"(?P<whole>0|-?[1-9]\d{0,17})"
    r"|(?P<decimal>-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:e[-+]?\d{1,2})?|-?inf)"
    r"|(?P<code>[-+]?[\d.]*\d)"
    r"|(?P<missing>|nan|na|#?n/a|null)",
    re.IGNORECASE | re.ASCII,
)
# With fewer rows than this, a value of another type is not taken for a mistake.
_ROWS_FOR_A_RULE = 4


def as_text(value: Any) -> str:
    """Spell a value for an item's field of text: a list as JSON; None or bytes as ""."""
    if type(value) is str:
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    return "" if value is None or isinstance(value, bytes) or value != value else str(value)


def _kind(value: Any, is_from_text: bool) -> str:
    """Classify a value as "whole", "decimal", "code" (such as 007), "missing" or "text"."""
    if (is_string := isinstance(value, str)) and " " in value:  # As a caption has.
        return "text"
    match = _KINDS.fullmatch(value if is_string else _numeral(value))
    kind = (match and match.lastgroup) or "text"
    return "text" if is_string and not is_from_text and kind != "missing" else kind


def _numeral(value: Any) -> str:
    text = as_text(value)
    return text if type(value) is str else {"True": "1", "False": "0"}.get(text, text)


def _for_each(function: Callable[[Any], T], values: Sequence[Any]) -> list[T]:
    """Apply a function to values. Labels repeat, so each different one is tried once."""
    sample = values[:2000]
    if set(map(type, values)) not in ({str}, {int}) or 2 * len(set(sample)) > len(sample):
        return [*map(function, values)]
    results = {value: function(value) for value in set(values)}
    return [*map(results.__getitem__, values)]


def _are_codes(decimals: set[str], *, is_label: bool) -> bool:
    """Tell whether numerals would merge or change as numbers, as 1.1 and 1.10 would."""
    fractions = [text for text in decimals if not float(text).is_integer()]
    if len(set(map(float, fractions))) < len(fractions):
        return True
    # Numbers that were written to a fixed number of places may end in 0 too.
    places = {len(text.partition(".")[2]) for text in fractions}
    has_zeros = any(text.endswith("0") and "e" not in text.lower() for text in fractions)
    return is_label and has_zeros and (len(places) > 1 or len(fractions) < _ROWS_FOR_A_RULE)


class FieldType(NamedTuple):
    """The type of a field, and the items whose values do not have it."""

    kind: str
    """One of "whole", "decimal" and "text"."""
    misfits: dict[int, str]
    """What is wrong with each such value, by its item's index."""


def field_type(name: str, values: Sequence[Any], *, is_from_text: bool) -> FieldType:
    """Find the type of nearly all of a field's values. A rare other value does not change it.

    In a file of text, numerals count as numbers, unless some are spelled like ids, as 007 is.
    """
    kinds = _for_each(partial(_kind, is_from_text=is_from_text), values)
    if set(kinds) in ({"whole"}, {"text"}):
        return FieldType(kinds[0], {})
    wholes, decimals, texts = map(kinds.count, ("whole", "decimal", "text"))
    is_label = column_key(name).removesuffix("_id") in LABEL_WORDS
    # Words such as "null" stand for missing numbers only where numbers outnumber them.
    words = sum(
        kind == "missing" and bool(as_text(v)) for v, kind in zip(values, kinds, strict=True)
    )
    texts += words if words > wholes + decimals else 0

    def is_rare(count: int, usual: int) -> bool:
        return not count or (usual >= _ROWS_FOR_A_RULE and count <= max(1, usual // 100))

    numerals = {as_text(v) for v, kind in zip(values, kinds, strict=True) if kind == "decimal"}
    is_number = wholes + decimals > 0 and "code" not in kinds and is_rare(texts, wholes + decimals)
    if not is_number or (is_from_text and _are_codes(numerals, is_label=is_label)):
        empty = [
            at for at, value in enumerate(values) if kinds[at] == "missing" and not as_text(value)
        ]
        lacks_some = name == "label" and 2 * len(empty) <= len(values)
        return FieldType("text", dict.fromkeys(empty if lacks_some else (), "it has no label"))
    wrong = {"text"}
    if is_label and 2 * kinds.count("missing") <= len(kinds):
        wrong |= {"missing", "decimal"} if is_rare(decimals, wholes) else {"missing"}
    misfits = {
        at: f"its {name} is {as_text(values[at])!r:.40}, and the others are "
        + ("whole numbers" if "decimal" in wrong else "numbers")
        for at, kind in enumerate(kinds)
        if kind in wrong
    }
    return FieldType("whole" if set(kinds) - wrong == {"whole"} else "decimal", misfits)


def flat_column(kind: str, values: Sequence[Any]) -> "array[Any] | Texts":
    """Store a field's values as its FieldType's `kind`. A missing number becomes NaN."""
    if kind == "whole":
        return array("q", _for_each(lambda value: int(_numeral(value)), values))
    if kind == "decimal":
        numerals = ("nan" if _kind(v, True) == "missing" else _numeral(v) for v in values)
        return array("d", map(float, numerals))
    return Texts(map(as_text, values))
