"""Re-encode a video corpus once, frame-exact, so that training stops paying for decoding.

The names in `__all__` are the whole public interface. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from vidprep.errors import StorageError, UsageError, VideoError, VidprepError
from vidprep.version import __version__

if TYPE_CHECKING:
    from vidprep.corpus.manifest import Manifest
    from vidprep.evaluate.bench import BenchResult, bench
    from vidprep.evaluate.verify import VerifyResult, verify
    from vidprep.pipeline import compress
    from vidprep.readers.own import read_frames
    from vidprep.records import Record
    from vidprep.run.dispatch import Progress
    from vidprep.run.result import CompressResult

__all__ = [
    "BenchResult",
    "CompressResult",
    "Manifest",
    "Progress",
    "Record",
    "StorageError",
    "UsageError",
    "VerifyResult",
    "VideoError",
    "VidprepError",
    "__version__",
    "bench",
    "compress",
    "read_frames",
    "verify",
]

# Loaded on first use, so that `vidprep --help` and each worker start quickly.
_HOMES = {
    "BenchResult": "evaluate.bench",
    "CompressResult": "run.result",
    "Manifest": "corpus.manifest",
    "Progress": "run.dispatch",
    "Record": "records",
    "VerifyResult": "evaluate.verify",
    "bench": "evaluate.bench",
    "compress": "pipeline",
    "read_frames": "readers.own",
    "verify": "evaluate.verify",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'vidprep' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"vidprep.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
