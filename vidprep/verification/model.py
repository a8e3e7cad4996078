"""The model that `--embed` names: its settings, its class names, and its process."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import webencodings
from msgspec import Meta

from vidprep import extras
from vidprep.errors import UsageError, VideoError, cause, logger
from vidprep.settings import checked, option
from vidprep.text import counted
from vidprep.urls import shown_url
from vidprep.verification import networks
from vidprep.verification.fidelity.metrics import Pixels, Plane
from vidprep.workers.child import Child, cancel_all
from vidprep.workers.limits import usable_cores

DEFAULT_MODEL = "openai/clip-vit-base-patch32"
MAX_LABELS = 10_000
_MAX_LABEL_BYTES = 4_000_000
_NOT_NAMES = re.compile(r"\s*[{\[]|.*[\r\n]+[01][,;\t].+[\r\n]+[12][,;\t]")
"""The start of JSON, or of a table whose rows are numbered."""
_LOAD_SECONDS = 1800
T = TypeVar("T")


def choose_model(embed: str | bool | None, min_cosine: float | None) -> str | None:
    """Validate both settings, and return the model's name (the default for True) or None."""
    embed = checked("embed", embed or None, str | bool | None, "a model's name or folder, or True")
    checked("min_cosine", min_cosine, Annotated[float, Meta(gt=0, lt=1)] | None, "between 0 and 1")
    if min_cosine is not None and not embed:
        raise UsageError(
            f"{option('min_cosine')} needs a model to measure with: add {option('embed')}"
        )
    return DEFAULT_MODEL if embed is True else embed or None


def read_labels(file: str) -> tuple[str, ...]:
    """Return the distinct class names in a file that has one on each line."""
    try:
        with Path(file).open("rb") as opened:
            data = opened.read(_MAX_LABEL_BYTES + 1)
        if len(data) > _MAX_LABEL_BYTES:
            raise UsageError(f"the labels in {file} take more than {_MAX_LABEL_BYTES:,} bytes")
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except OSError as error:
        raise UsageError(f"cannot read the labels in {shown_url(file)}: {cause(error)}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the labels in {file} are not text in UTF-8") from None
    names = tuple(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))
    if "\0" in text or not 2 <= len(names) <= MAX_LABELS:
        raise UsageError(
            f"{file} must be text with 2 to {MAX_LABELS:,} class names, one on each line"
        )
    if _NOT_NAMES.match(text):
        raise UsageError(f"{file} is JSON or a table; give only the class names, one on each line")
    logger.info("%s: %s", file, counted(len(names), "class name"))
    return names


class Model:
    """A model of transformers, which runs in a child process. Any thread may call it."""

    def __init__(self, name: str, device: str | None = None) -> None:
        for module in ("torch", "transformers", "PIL"):
            extras.require(module, extra="embed", purpose=option("embed"))
        environment = {
            "OMP_NUM_THREADS": str(usable_cores()),
            "OMP_WAIT_POLICY": "passive",  # Or idle threads would spin, and starve the decoders.
        }
        environment = {key: os.environ.get(key) or value for key, value in environment.items()}
        environment["MKL_NUM_THREADS"] = environment["OMP_NUM_THREADS"]  # torch prefers this one.
        self.name, self._child, self._turn = name, Child(environment=environment), threading.Lock()
        self.about = self.must_run("load", networks.describe, name)
        self.network = networks.Network(name, device or self.run(networks.best_device))

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function in the model's process."""
        with self._turn:
            return self._child.call(function, *arguments, timeout=_LOAD_SECONDS)

    def must_run(self, doing: str, function: Callable[..., T], *arguments: Any) -> T:
        """Make a call whose failure is no one video's fault, and so is a UsageError."""
        try:
            return self.run(function, *arguments)
        except VideoError as error:
            self.close()
            lines = error.message.partition(": ")[2].strip().splitlines()
            reason = lines[0] if lines else error.message
            raise UsageError(f"cannot {doing} the model {self.name!r}: {reason}") from None

    def try_out(self, texts: tuple[str, ...] = (), frames: int = 1) -> None:
        """Load the model, encode the texts, and run it on a blank clip of so many frames."""
        usual, doing = self.about.frames or frames, f"use the device {self.network.device!r} with"
        if frames != usual:
            doing = f"give {frames} frames, in place of its own {usual}, to"
        blank = np.zeros((frames, 32, 32, 3), np.uint8)
        self.must_run(doing, networks.ask, self.network, texts, blank, [[*range(frames)]])

    def frame_embeddings(self, frames: Sequence[Pixels]) -> Plane:
        """Return an image model's embedding of each frame as a unit vector, one to a row."""
        (answer,) = self.run(networks.ask, self.network, (), frames, [[*range(len(frames))]])
        assert answer.frames is not None
        return answer.frames

    def close(self) -> None:
        cancel_all([self._child])
        self._child.close()
