"""These functions check a caller's settings, and raise UsageError for a wrong one."""

import difflib
import os
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from vidprep.errors import UsageError


def _to_builtin(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):  # A subclass, as some configuration libraries give.
        return str.__str__(value)
    if hasattr(value, "item"):  # A numpy scalar.
        return value.item()
    raise TypeError


def checked(name: str, value: object, kind: Any, expected: str) -> Any:
    """Return a setting's value as the msgspec type `kind`, which `expected` puts into words."""
    try:
        plain = msgspec.to_builtins(value, builtin_types=[bytes], enc_hook=_to_builtin)
        return msgspec.convert(plain, kind)
    except (TypeError, ValueError, msgspec.ValidationError):
        raise UsageError(f"{name} must be {expected}, not {value!r}") from None


def at_least(minimum: int, **settings: int | None) -> None:
    """Refuse each count that is given and is not a whole number from `minimum` up."""
    count = Annotated[int, msgspec.Meta(ge=minimum)]
    for name, value in settings.items():
        checked(name, value, count | None, f"a whole number from {minimum} up")


def check_callback(name: str, value: object) -> None:
    if value and not callable(value):
        raise UsageError(f"{name} must be a function, not {value!r}")


def unknown_name_error(what: str, name: str, valid: Iterable[str]) -> UsageError:
    """The error for a name that is not among the valid ones."""
    choices = list(valid)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return UsageError(f"unknown {what} {name!r}{hint}; choose from: {', '.join(choices)}")


def check_seed(seed: object) -> None:
    checked("seed", seed, int | float | str | None, "a number")
