"""Late imports of optional packages, with an error that names the extra to install."""

import importlib
import importlib.util
from typing import Any

from vidprep.errors import UsageError


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require(module: str, *, extra: str, purpose: str) -> None:
    """Raise UsageError, naming the `extra`, unless the package is installed. Import nothing."""
    if not installed(module.partition(".")[0]):
        raise UsageError(
            f"{purpose} needs the package {module}, from vidprep's '{extra}' extra. "
            f"In vidprep's folder, run: pip install '.[{extra}]'"
        )


def load(module: str, *, extra: str, purpose: str) -> Any:
    require(module, extra=extra, purpose=purpose)
    return importlib.import_module(module)
