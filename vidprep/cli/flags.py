"""Arguments and flags that several commands share, most of them derived from declared settings."""

import inspect
import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from vidprep.compression.options import OPTIONS
from vidprep.errors import UsageError
from vidprep.lists.listing import COLUMNS, ListPath
from vidprep.profiles import DEFAULT_PROFILE, profile_names, profile_purpose, resolve_profile
from vidprep.recipe import KEYS
from vidprep.settings import SWITCH, Setting
from vidprep.urls import shown_url

Flags = dict[str, Any]
"""The typer annotation of each flag, by its keyword. Every such flag defaults to None."""


def flag(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=metavar is not None)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


READER_NAMES = "decord (the default), pyav, opencv, torchcodec or vidprep"
SAMPLER_FORMS = "uniform:N, starts:N, first-to-last:N, random:N, fps:R, clip:NxS or all"

Src = Annotated[str, argument("SRC", "A folder, an archive, an LMDB, one video, or a URL.")]
Out = Annotated[str, argument("OUT", "The compressed corpus.")]
NearbyOut = Annotated[
    str | None, argument("[OUT]", "The compressed corpus. Default: the one in the current folder.")
]
Source = Annotated[
    str | None, flag("The sources, if they have moved or if OUT is another tool's work.", "SRC")
]
Json = Annotated[bool, switch("--json", "Print one JSON document.")]
ReplaceFile = Annotated[
    bool, switch("--overwrite", "Let -o replace a file of another kind, or one in the source.")
]
Seed = Annotated[int, flag("The seed for the random sample.", "N")]
MinCosine = Annotated[float | None, flag("The floor for the mean cosine. Needs --embed.", "COSINE")]
Reader = Annotated[str | None, flag(f"{READER_NAMES}.", "NAME")]


def _number_or_word(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[+-]?\d+", text.strip()) else text


def _annotation(name: str, setting: Setting) -> Any:
    kind, placeholder = setting.values.typed_as, setting.values.placeholder
    if kind == int | str:
        option = typer.Option(metavar=placeholder, help=setting.help, parser=_number_or_word)
        return Annotated[Any, option]
    names = ["--jobs", "-j"] if name == "jobs" else []
    # Only a switch of the recipe gets a --no-NAME, to turn off what a profile turns on.
    if setting.values is SWITCH and name not in KEYS:
        names = [f"--{name.replace('_', '-')}"]
    return Annotated[kind | None, flag(setting.help, placeholder, *names)]


def flags_for(*names: str) -> Flags:
    """Derive the flags of these declared settings."""
    return {name: _annotation(name, _SETTINGS[name]) for name in names}


_SETTINGS = KEYS | COLUMNS | OPTIONS
_PROFILE = flag(f"See Profiles below. Default: {DEFAULT_PROFILE}.", "NAME|FILE")
_LIST = typer.Option(
    metavar="FILE",
    help="Take only the videos that it names. Repeats.",
    callback=lambda paths: [ListPath(path) for path in paths] if paths else None,
)
RECIPE: Flags = {"profile": Annotated[str | None, _PROFILE], **flags_for(*KEYS)}
LIST: Flags = {"list": Annotated[list[str] | None, _LIST], **flags_for(*COLUMNS)}
SCHEDULER: Flags = {"scheduler": Annotated[str | None, flag("Run on a Dask cluster.", "ADDRESS")]}
_MOST_USED = ("out", "profile", "size", "fps", "num_frames", "list", "jobs", "dry_run")
_TOPICS = {"list": "Which files", "scheduler": "Workers"} | {
    name: setting.topic for name, setting in _SETTINGS.items()
}


def with_flags(*groups: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these groups of flags, which it receives in its `**settings`."""

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        *declared, _ = signature.parameters.values()
        added = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for group in groups
            for name, kind in group.items()
        )
        vars(command)["__signature__"] = signature.replace(parameters=[*declared, *added])
        command.__annotations__ |= {name: kind for group in groups for name, kind in group.items()}
        return command

    return extend


def keywords(context: typer.Context, **replaced: Any) -> dict[str, Any]:
    """Return a command's arguments and flags as keywords for its function, omitting unset ones."""
    given = (context.params | replaced).items()
    return {name: value for name, value in given if value not in (None, ()) and name != "as_json"}


def as_words(settings: dict[str, Any], *groups: Flags) -> list[str]:
    """Spell the typed flags of these groups, for a command that the user may run next."""
    words = []
    for name, value in settings.items():
        if any(name in group for group in groups):
            spelling = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [spelling] if isinstance(each, bool) else [spelling, str(each)]
    return words


class GroupedCommand(TyperCommand):
    """A command whose --help lists its flags under topics, if it takes a recipe's flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [*args]  # The parser empties its list.
        try:
            for flag, count in Counter(self.make_parser(ctx).parse_args([*args])[2]).items():
                if count > 1 and not (flag.multiple or getattr(flag, "is_flag", True)):
                    raise UsageError(f"{flag.opts[0]} takes one value, and is given {count}")
            return super().parse_args(ctx, args)
        except Exception as error:
            # typer's usage errors quote arguments, and have no public class.
            for word in words if hasattr(error, "message") else ():
                vars(error)["message"] = vars(error)["message"].replace(word, shown_url(word))
            raise

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        if not any(each.name == "profile" for each in parameters):
            super().format_options(ctx, formatter)
            return
        purposes = [(name, profile_purpose(resolve_profile(name))) for name in profile_names()]
        sections: dict[str, list[Any]] = {"Most used": [], "Profiles": purposes, "Options": []}
        for each in parameters:
            is_first = each.name in _MOST_USED or each.param_type_name == "argument"
            topic = "Most used" if is_first else _TOPICS.get(each.name or "", "Options")
            if record := each.get_help_record(ctx):
                sections.setdefault(topic, []).append(record)
        for topic, records in sections.items():
            with formatter.section(topic):
                formatter.write_dl(records)
