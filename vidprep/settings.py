"""Declarations and checks of settings, and their spelling in messages."""

import difflib
import os
import shlex
from collections.abc import Callable, Iterable
from dataclasses import field, fields
from typing import Annotated, Any, NamedTuple

import msgspec

from vidprep.errors import UsageError

names_flags = False
"""Whether messages spell settings as command-line flags, and not as Python keywords."""


def option(name: str, value: object = None) -> str:
    """Spell a setting for a message, as the caller would type it: `--fps 3` or `fps=3`."""
    flag = f"--{name.replace('_', '-')}"
    if value is ...:  # A placeholder for any number.
        return f"{flag} N" if names_flags else f"{name}=N"
    if not names_flags:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    if isinstance(value, list):  # The flag is repeated.
        return " ".join(option(name, each) for each in value)
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


class Values(NamedTuple):
    """The valid values of a setting: a test for them, and their description."""

    holds: Callable[[Any], bool]
    words: str
    """The valid values in words, to complete the error message "NAME must be ..."."""
    placeholder: str | None = None
    """The stand-in for the value in `--help`, such as N."""
    typed_as: Any = str
    """The type that the command line converts the flag's text to."""


class Setting(NamedTuple):
    """The declaration of a setting, from which its check, its flag and its help are derived."""

    topic: str
    """The heading under which `--help` lists the flag."""
    values: Values
    help: str
    codec: str | None = None
    """The only codec that this recipe key applies to, or None if it applies to all."""

    def checked(self, name: str, value: Any) -> Any:
        """Return the value as a built-in type, or raise UsageError if it is not valid."""
        plain = _to_builtin(value)
        if not self.values.holds(plain):
            raise UsageError(f"{name} must be {self.values.words}, not {value!r}")
        return plain


def setting(topic: str, default: Any, values: Values, help: str, codec: str | None = None) -> Any:
    """Declare a field of a dataclass as a setting."""
    return field(default=default, metadata={Setting: Setting(topic, values, help, codec)})


def declared_settings(owner: Any) -> dict[str, Setting]:
    """Return the declaration of each field of a dataclass of settings, by the field's name."""
    return {each.name: each.metadata[Setting] for each in fields(owner) if each.metadata}


SWITCH = Values(lambda value: type(value) is bool, "a boolean, true or false", None, bool)


def text(words: str, placeholder: str) -> Values:
    """Return the Values of a setting that takes any string that is not blank."""
    return Values(lambda value: type(value) is str and bool(value.strip()), words, placeholder)


def one_of(*names: str) -> Values:
    words = f"{', '.join(names[:-1])} or {names[-1]}"
    return Values(lambda value: value in names, words, "|".join(names))


def whole(low: int, high: int, *, even: bool = False) -> Values:
    """Return the Values of a setting that takes integers, or even ones, in [`low`, `high`]."""
    return Values(
        lambda value: type(value) is int and low <= value <= high and not (even and value % 2),
        f"{'an even' if even else 'a whole'} number from {low} to {high}",
        "N",
        int,
    )


def number(low: float, high: float, placeholder: str = "N") -> Values:
    """Return the Values of a setting that takes any number from `low` to `high` inclusive."""
    return Values(
        lambda value: type(value) in (int, float) and low <= value <= high,
        f"from {low} to {high}",
        placeholder,
        float,
    )


def _to_builtin(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):  # A subclass, as some configuration libraries give.
        return str.__str__(value)
    return value.item() if getattr(value, "shape", None) == () else value  # A numpy scalar.


def checked(name: str, value: object, kind: Any, expected: str) -> Any:
    """Return `value` as the type `kind`, or raise UsageError: "`name` must be `expected`"."""
    try:
        plain = list(map(_to_builtin, value)) if isinstance(value, list | tuple) else value
        return msgspec.convert(_to_builtin(plain), kind)
    except msgspec.ValidationError:
        raise UsageError(f"{name} must be {expected}, not {value!r}") from None


def at_least(minimum: int, **settings: int | None) -> None:
    """Raise UsageError unless each keyword's value is None or an integer of at least `minimum`."""
    count = Annotated[int, msgspec.Meta(ge=minimum)]
    for name, value in settings.items():
        checked(name, value, count | None, f"a whole number from {minimum} up")


def comma_separated(name: str, value: str | Iterable[str] | None) -> list[str]:
    """Return the names in a keyword that is one string or several, each split at its commas."""
    values = checked(name, [value] if isinstance(value, str) else value or (), list[str], "names")
    return [each.strip() for names in values for each in names.split(",")]


def check_callback(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise UsageError(f"{name} must be a function, not {value!r}")


def check_seed(seed: object) -> None:
    checked("seed", seed, int | float | str | None, "a number")


def unknown_name_error(what: str, name: str, valid: Iterable[str]) -> UsageError:
    """Return the error for an unknown name, which lists the valid ones and suggests the nearest."""
    choices = list(valid)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return UsageError(f"unknown {what} {name!r}{hint}; choose from: {', '.join(choices)}")
