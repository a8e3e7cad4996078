"""This module knows which readers there are, without importing any of them."""

import logging

from vidprep import extras
from vidprep.checks import unknown_name_error
from vidprep.errors import UsageError

logger = logging.getLogger("vidprep")
# Each reader's package, and the extra that brings it.
READERS = {
    "decord": ("decord", None),
    "pyav": ("av", None),
    "opencv": ("cv2", "opencv"),
    "torchcodec": ("torchcodec", "torchcodec"),
    "vidprep": ("av", None),
}


def check_reader(name: str) -> str:
    if name not in READERS:
        raise unknown_name_error("reader", name, READERS)
    module, extra = READERS[name]
    if extra:
        extras.require(module, extra=extra, purpose=f"the reader {name}")
    elif not extras.installed(module):
        raise UsageError(f"{module} is not installed; it has no build for this platform. Try pyav")
    return name


def default_reader() -> str:
    if extras.installed("decord"):
        return "decord"
    logger.warning("decord is not installed (it has builds for x86-64 only); reading with PyAV")
    return "pyav"
