"""Re-encode a video corpus once, frame-exact, so that training stops paying for decoding.

The names in `__all__` are the whole public interface. Every submodule is private.
"""

from importlib import import_module as _import_module
from itertools import chain as _chain
from typing import TYPE_CHECKING

from vidprep.version import __version__ as __version__

if TYPE_CHECKING:
    from vidprep.benchmark.bench import BenchResult as BenchResult, bench as bench
    from vidprep.compression.compress import compress as compress
    from vidprep.compression.prune import PruneResult as PruneResult, prune as prune
    from vidprep.compression.result import CompressResult as CompressResult
    from vidprep.corpus.corpus import Manifest as Manifest
    from vidprep.errors import (
        StorageError as StorageError,
        UsageError as UsageError,
        VideoError as VideoError,
        VidprepError as VidprepError,
    )
    from vidprep.export.pack import PackResult as PackResult, pack as pack
    from vidprep.export.remap import remap as remap
    from vidprep.export.rows import RemapResult as RemapResult
    from vidprep.inventory.result import ScanResult as ScanResult
    from vidprep.inventory.scan import scan as scan
    from vidprep.loading.dataset import Clips as Clips
    from vidprep.loading.frames import read_frames as read_frames
    from vidprep.manifest.records import Record as Record
    from vidprep.progress import Progress as Progress
    from vidprep.reporting.page import ReportResult as ReportResult, report as report
    from vidprep.reporting.status import StatusResult as StatusResult, status as status
    from vidprep.tuning.tune import TuneResult as TuneResult, tune as tune
    from vidprep.verification.verify import VerifyResult as VerifyResult, verify as verify

# Loaded on first use, so that `vidprep --help` and each worker start quickly.
_NAMES_BY_MODULE = {
    "benchmark.bench": ("BenchResult", "bench"),
    "compression.compress": ("compress",),
    "compression.prune": ("PruneResult", "prune"),
    "compression.result": ("CompressResult",),
    "corpus.corpus": ("Manifest",),
    "errors": ("StorageError", "UsageError", "VideoError", "VidprepError"),
    "export.pack": ("PackResult", "pack"),
    "export.remap": ("remap",),
    "export.rows": ("RemapResult",),
    "inventory.result": ("ScanResult",),
    "inventory.scan": ("scan",),
    "loading.dataset": ("Clips",),
    "loading.frames": ("read_frames",),
    "manifest.records": ("Record",),
    "progress": ("Progress",),
    "reporting.page": ("ReportResult", "report"),
    "reporting.status": ("StatusResult", "status"),
    "tuning.tune": ("TuneResult", "tune"),
    "verification.verify": ("VerifyResult", "verify"),
}

if not TYPE_CHECKING:  # A type checker goes by the imports above, and so refuses unknown names.
    __all__ = sorted(["__version__", *_chain(*_NAMES_BY_MODULE.values())])

    def __dir__() -> list[str]:
        return __all__

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                value = globals()[name] = getattr(_import_module(f"vidprep.{module}"), name)
                return value
        raise AttributeError(f"module 'vidprep' has no attribute {name!r}")
