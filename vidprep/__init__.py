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
    from vidprep.compression.prune import PruneResult, prune
    from vidprep.compression.result import CompressResult
    from vidprep.export.pack import PackResult, pack
    from vidprep.export.remap import remap
    from vidprep.export.rows import RemapResult
    from vidprep.inventory.result import ScanResult
    from vidprep.inventory.scan import scan
    from vidprep.loading.clips import Clips
    from vidprep.loading.frames import read_frames
    from vidprep.manifest.manifest import Manifest
    from vidprep.manifest.records import Record
    from vidprep.progress import Progress
    from vidprep.reporting.page import ReportResult, report
    from vidprep.reporting.status import StatusResult, status
    from vidprep.tuning.tune import TuneResult, tune
    from vidprep.verification.verify import VerifyResult, verify

__all__ = [
    "BenchResult",
    "Clips",
    "CompressResult",
    "Manifest",
    "PackResult",
    "Progress",
    "PruneResult",
    "Record",
    "RemapResult",
    "ReportResult",
    "ScanResult",
    "StatusResult",
    "StorageError",
    "TuneResult",
    "UsageError",
    "VerifyResult",
    "VideoError",
    "VidprepError",
    "__version__",
    "bench",
    "compress",
    "pack",
    "prune",
    "read_frames",
    "remap",
    "report",
    "scan",
    "status",
    "tune",
    "verify",
]

# Loaded on first use, so that `vidprep --help` and each worker start quickly.
_MODULES = {
    "BenchResult": "benchmark.bench",
    "Clips": "loading.clips",
    "CompressResult": "compression.result",
    "Manifest": "manifest.manifest",
    "PackResult": "export.pack",
    "Progress": "progress",
    "PruneResult": "compression.prune",
    "Record": "manifest.records",
    "RemapResult": "export.rows",
    "ReportResult": "reporting.page",
    "ScanResult": "inventory.result",
    "StatusResult": "reporting.status",
    "TuneResult": "tuning.tune",
    "VerifyResult": "verification.verify",
    "bench": "benchmark.bench",
    "compress": "compression.pipeline",
    "pack": "export.pack",
    "prune": "compression.prune",
    "read_frames": "loading.frames",
    "remap": "export.remap",
    "report": "reporting.page",
    "scan": "inventory.scan",
    "status": "reporting.status",
    "tune": "tuning.tune",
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
