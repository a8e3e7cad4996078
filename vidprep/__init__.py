"""Re-encode a video corpus once, frame-exact, so that training stops paying for decoding.

The names in `__all__` are the whole public interface. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from vidprep.errors import StorageError, UsageError, VideoError, VidprepError
from vidprep.version import __version__

if TYPE_CHECKING:
    from vidprep.benchmark.bench import BenchResult, bench
    from vidprep.compression.pipeline import compress
    from vidprep.compression.result import CompressResult
    from vidprep.inventory.result import ScanResult
    from vidprep.inventory.scan import scan
    from vidprep.manifest.manifest import Manifest
    from vidprep.manifest.records import Record
    from vidprep.progress import Progress
    from vidprep.readers.frame_reader import read_frames
    from vidprep.verification.verify import VerifyResult, verify

__all__ = [
    "BenchResult",
    "CompressResult",
    "Manifest",
    "Progress",
    "Record",
    "ScanResult",
    "StorageError",
    "UsageError",
    "VerifyResult",
    "VideoError",
    "VidprepError",
    "__version__",
    "bench",
    "compress",
    "read_frames",
    "scan",
    "verify",
]

# Loaded on first use, so that `vidprep --help` and each worker start quickly.
_MODULES = {
    "BenchResult": "benchmark.bench",
    "CompressResult": "compression.result",
    "Manifest": "manifest.manifest",
    "Progress": "progress",
    "Record": "manifest.records",
    "VerifyResult": "verification.verify",
    "bench": "benchmark.bench",
    "compress": "compression.pipeline",
    "read_frames": "readers.frame_reader",
    "ScanResult": "inventory.result",
    "scan": "inventory.scan",
    "verify": "verification.verify",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'vidprep' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"vidprep.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
