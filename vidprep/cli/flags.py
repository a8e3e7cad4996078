"""Several commands share these arguments and flags, so that they mean the same everywhere."""

from typing import Annotated, Any

import typer


def flag(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=metavar is not None)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


READER_NAMES = "decord (the default), pyav, opencv, torchcodec or vidprep"
SAMPLER_FORMS = "uniform:N, random:N, fps:R, clip:NxS or all"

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
Seed = Annotated[int, flag("Fixes the random sample.", "N")]
Jobs = Annotated[
    int | None, flag("Workers. Default: the cores that this process may use.", "N", "--jobs", "-j")
]
Embed = Annotated[
    str | None,
    flag("Also compare embeddings. Default model: openai/clip-vit-base-patch32.", "[MODEL]"),
]
MinCosine = Annotated[
    float | None, flag("The floor for the frames' mean cosine. Needs --embed.", "COSINE")
]
Reader = Annotated[str | None, flag(f"{READER_NAMES}.", "NAME")]
Column = Annotated[
    str | None,
    flag("The field that names the video, or a template such as {id}_{start:06d}.", "NAME"),
]
StartColumn = Annotated[
    str | None, flag("The field with each segment's start: seconds or HH:MM:SS.mmm.", "NAME")
]
EndColumn = Annotated[str | None, flag("The field with each segment's end.", "NAME")]
StripPrefix = Annotated[
    str | None, flag("The folder at the start of the listed paths that stands for SRC.", "PATH")
]
Exclude = Annotated[
    list[str] | None, flag("Count these as other files, not as videos. Repeats.", "GLOB")
]
