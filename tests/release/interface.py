"""A description of what programs can rely on: flags, --json fields and Python names.

`python -m release.interface FOLDER`, run in tests/ with a release's vidprep, prints it.
interface.json is from commit 6cc723a, and must never be made again or edited.
"""

import dataclasses
import inspect
import json
import sys
from pathlib import Path

import typer
from helpers import copies, run_json
from videos import make

import vidprep
from vidprep.cli.main import app

# Their keys are data, such as the kinds of failure.
_MAPPINGS = ("failures", "failure_examples", "warnings", "unreadable")


def flags():
    """List each command's arguments by position, and its flags with whether they take a value."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each.param_type_name == "option"]
        found[name] = [f"argument {at}" for at in range(len(arguments))] + [
            spelling if option.is_flag else f"{spelling} VALUE"
            for option in options
            for spelling in (*option.opts, *option.secondary_opts)
        ]
    return found


def _parameters(function):
    return [
        f"{each.name}=" if each.kind == each.KEYWORD_ONLY else f"{at}: {each.name}"
        for at, each in enumerate(inspect.signature(function).parameters.values())
        if each.kind != each.VAR_KEYWORD
    ]


def _members(value):
    if inspect.isfunction(value):
        return _parameters(value)
    if not inspect.isclass(value):
        return []
    if issubclass(value, Exception):
        return [f"is a {base.__name__}" for base in value.__mro__[1:]]
    is_dataclass = dataclasses.is_dataclass(value)
    members = [field.name for field in dataclasses.fields(value)] if is_dataclass else []
    for name, member in vars(value).items():
        if not name.startswith("_") or name in ("__init__", "__iter__", "__len__"):
            parameters = _parameters(member) if inspect.isfunction(member) else []
            members += [name, *(f"{name}({parameter})" for parameter in parameters)]
    return members


def python_names():
    """List each public name with its parameters, fields, methods or base classes."""
    return {name: _members(getattr(vidprep, name)) for name in vidprep.__all__}


def field_paths(value, path=""):
    """Give the path of every field in a JSON document, such as videos.psnr."""
    if isinstance(value, list):
        return {each for item in value for each in field_paths(item, path)}
    if not isinstance(value, dict) or path.rpartition(".")[2] in _MAPPINGS:
        return {path}
    paths = (field_paths(item, f"{path}.{key}".lstrip(".")) for key, item in value.items())
    return {path}.union(*paths) - {""}


def json_fields(folder):
    """Run each command in an empty folder, and list the fields of its --json document."""
    clip = make(folder / "clip.mp4")
    copies(clip, folder / "src", "a.mp4").joinpath("empty.mp4").touch()
    (folder / "list.txt").write_text("a.mp4\n")
    commands = [
        "compress src -o out --max-failures 1",
        "status out --failed",
        "verify out --frames 1",
        "bench out --reader vidprep",
        "doctor --gpus 1 --workers 1 --batch-memory 1kB",
        "tune src --reader vidprep",
        "report out",
        "remap out list.txt -o new.txt",
        "pack out shards",
    ]
    documents = {words[0]: run_json(*words, cwd=folder) for words in map(str.split, commands)}
    for limit in ("user_tasks", "cgroup_tasks"):  # These have fields only where a limit is set.
        documents["doctor"]["machine"][limit] = bool(documents["doctor"]["machine"][limit])
    return {name: sorted(field_paths(document)) for name, document in documents.items()}


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    described = {"flags": flags(), "python": python_names(), "json": json_fields(scratch)}
    sys.stdout.write(json.dumps(described, indent=1) + "\n")
