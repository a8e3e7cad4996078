"""Profiles: recipes in TOML files. A built-in profile has numbered, unchanging revisions."""

import os
import tomllib
from pathlib import Path
from typing import Any

import webencodings

from vidprep.errors import UsageError, cause
from vidprep.recipe import PROFILE_FORMAT, Recipe, check_keys_agree, for_its_codec, with_settings
from vidprep.settings import checked, unknown_name_error
from vidprep.urls import shown_url

DEFAULT_PROFILE = "clip4clip"
FIRST_RELEASE = "@1"
"""The revision assumed for a corpus that names no profile, as those from vidprep 0.1 do."""


def _folder() -> Path:
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def revisions() -> list[str]:
    """Return every revision of the built-in profiles as NAME@N, sorted by name and number."""
    parts = (path.stem.partition("@") for path in _folder().glob("*@*.toml"))
    return [f"{name}@{number}" for name, number in sorted((a, int(b)) for a, _, b in parts)]


def profile_names() -> list[str]:
    return sorted({revision.partition("@")[0] for revision in revisions()})


def _revision_like(made_with: str, choices: list[str]) -> str:
    """Choose among one profile's revisions for a corpus that was `made_with` a given revision.

    The corpus keeps its revision number if it was made with this profile, or with an outdated
    revision of any other. Otherwise it gets the newest revision.
    """
    name, _, number = made_with.partition("@")
    is_older = number.isdecimal() and f"{name}@{int(number) + 1}" in revisions()
    if made_with in choices or made_with == FIRST_RELEASE or is_older:
        return next((each for each in choices if each.endswith(f"@{number}")), choices[-1])
    return choices[-1]


def resolve_profile(profile: str | os.PathLike[str], made_with: str | None = None) -> str:
    """Return a profile as NAME@N, or as a file's path.

    A bare name means the revision that an existing corpus was `made_with`, or else the newest.
    """
    name: str = checked("profile", profile, str, "a profile's name or a TOML file")
    if named := [revision for revision in revisions() if revision.partition("@")[0] == name]:
        return _revision_like(made_with, named) if made_with else named[-1]
    if name in revisions() or name.lower().endswith(".toml") or os.path.isfile(name):
        return name
    choices = revisions() if "@" in name else [*profile_names(), "FILE.toml"]
    raise unknown_name_error("profile", name, choices)


def profile_purpose(name: str) -> str | None:
    """Return what a built-in revision is for, from its file's first line. None for other names."""
    if name not in revisions():
        return None
    return (_folder() / f"{name}.toml").read_text("utf-8").splitlines()[0].removeprefix("# ")


def _read(name: str) -> dict[str, Any]:
    path = _folder() / f"{name}.toml" if name in revisions() else Path(name)
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8")
        settings = tomllib.loads("\n".join(text.splitlines()))
        repr(settings)  # Raises RecursionError here, and not later in a message that quotes it.
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"cannot read the profile {shown_url(name)}: {cause(error)}") from None
    except RecursionError:
        raise UsageError(f"the profile {name} is nested hundreds of levels deep") from None
    if not settings:
        raise UsageError(f"the profile {name} is empty")
    if str(version := settings.pop("format", PROFILE_FORMAT)) != str(PROFILE_FORMAT):
        raise UsageError(
            f"the profile {name} has format {version!r}; this vidprep reads {PROFILE_FORMAT}"
        )
    return settings


def load_recipe(profile: str | os.PathLike[str] = DEFAULT_PROFILE, **settings: Any) -> Recipe:
    """Return a profile's recipe, overridden by the `settings` that are not None, and checked."""
    name = resolve_profile(profile)
    stored = _read(name)
    try:
        recipe = with_settings(Recipe(), stored)
    except UsageError as error:
        raise UsageError(f"in the profile {name}: {error}") from None
    return with_given_keys(
        recipe, {key: value for key, value in settings.items() if value is not None}
    )


def with_given_keys(recipe: Recipe, flags: dict[str, Any]) -> Recipe:
    """Return a recipe with the keys that the user gave, checked as a whole."""
    recipe = with_settings(recipe, flags)
    check_keys_agree(recipe, flags)
    return for_its_codec(recipe)
