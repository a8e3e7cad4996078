"""A RemoteStore is a folder in an object store, or anywhere else that fsspec reaches."""

import io
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import chain, groupby, pairwise
from typing import Any, BinaryIO, TypeVar

from vidprep import extras, heartbeat
from vidprep.errors import StorageError, UsageError, cause
from vidprep.storage.store import Folder, Stat, Store
from vidprep.storage.temporary import scratch_folder

T = TypeVar("T")
_ATTEMPTS = 6
_FIRST_PAUSE = 0.2
_BLOCK = 1 << 20
_PART = 16 << 20
# s3fs raises PermissionError for these, as it does for one forbidden object.
_REFUSED_CREDENTIALS = (
    "ExpiredToken", "InvalidAccessKeyId", "InvalidSecurity", "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
)  # fmt: skip


@cache
def _connect(url: str) -> tuple[Any, str]:
    fsspec = extras.load("fsspec", extra="s3", purpose="a URL")
    options: dict[str, Any] = {"use_listings_cache": False}
    if url.startswith(("s3://", "s3a://")):
        extras.require("s3fs", extra="s3", purpose="an s3:// URL")
        # One layer retries, ours; several would multiply each other's waits.
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
    try:
        system, path = fsspec.url_to_fs(url, **options)
    except (ValueError, ImportError) as error:
        raise UsageError(f"cannot open {url.partition('://')[0]}:// URLs: {error}") from None
    if hasattr(system, "call_s3"):
        system.retries = 1
    return system, path.rstrip("/")


def _stat(info: dict[str, Any]) -> Stat:
    stamp = next((info[key] for key in ("LastModified", "mtime", "updated") if info.get(key)), 0)
    if isinstance(stamp, str):
        stamp = datetime.fromisoformat(stamp)
    seconds = stamp.timestamp() if isinstance(stamp, datetime) else stamp
    # Whole seconds, since a listing and a request for one object differ in precision.
    return Stat(info.get("size", info.get("Size")) or 0, float(int(seconds)))


class _RangeReader(io.RawIOBase):
    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range, self._size, self._position = read_range, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._position + len(buffer))
        data = self._read_range(self._position, end) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class RemoteStore(Store):
    @property
    def _system(self) -> Any:
        return _connect(self.root)[0]

    def _path(self, name: str) -> str:
        return f"{_connect(self.root)[1]}/{name}"

    @property
    def _is_s3(self) -> bool:
        return hasattr(self._system, "call_s3")

    @property
    def temporary_folder(self) -> str:
        return scratch_folder()

    def local_path(self, name: str) -> None:
        return None

    def _retried(self, request: Callable[[], T]) -> T:
        for attempt in range(1, _ATTEMPTS + 1):
            heartbeat.beat()
            try:
                return request()
            except (FileNotFoundError, PermissionError) as error:
                response = getattr(error.__cause__, "response", None) or {}
                if response.get("Error", {}).get("Code") in _REFUSED_CREDENTIALS:
                    message = f"the credentials for {self} are refused: {cause(error)}"
                    raise StorageError(message) from None
                raise
            except Exception as error:  # noqa: BLE001 (back ends share no base class)
                if "Credential" in type(error).__name__ or "Profile" in type(error).__name__:
                    raise StorageError(f"no credentials for {self}: {cause(error)}") from None
                if attempt == _ATTEMPTS:
                    raise StorageError(f"cannot reach {self}: {cause(error)}") from None
            time.sleep(_FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(0.5, 1.5))
        raise AssertionError

    def _s3(self, operation: str, **arguments: Any) -> Any:
        bucket = self._path("").partition("/")[0]
        return self._retried(lambda: self._system.call_s3(operation, Bucket=bucket, **arguments))

    def _key(self, name: str) -> str:
        return self._path(name).partition("/")[2]

    def _listing(self, prefix: str = "", *, deep: bool) -> Iterator[tuple[str, Stat]]:
        """Yield names and their stats in sorted order. From S3 they come a page at a time."""
        if not self._is_s3:
            depth = {} if deep else {"maxdepth": 1, "withdirs": True}
            with self.storage_errors("read"):
                found = self._retried(
                    lambda: self._system.find(self._path(""), detail=True, **depth)
                )
            for path, info in sorted(found.items()):
                if path.startswith(self._path(prefix)) and path != self._path(""):
                    yield path.removeprefix(self._path("")), _stat(info)
            return
        start = len(self._key(""))
        query = {"Prefix": self._key(prefix), **({} if deep else {"Delimiter": "/"})}
        while True:
            try:
                page = self._s3("list_objects_v2", **query)
            except FileNotFoundError:
                raise StorageError(f"the bucket of {self} does not exist") from None
            except PermissionError as error:
                raise StorageError(f"access to {self} is denied: {cause(error)}") from None
            for info in page.get("Contents", []):
                if not info["Key"].endswith("/"):
                    yield info["Key"][start:], _stat(info)
            for info in page.get("CommonPrefixes", []):
                yield info["Prefix"][start:-1], Stat(0, 0)
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def walk(self, *, avoid: Store | None = None) -> Iterator[Folder]:
        is_inside = avoid and avoid.root.startswith(self.root + "/")
        avoided = avoid.root.removeprefix(self.root) + "/" if avoid and is_inside else "//"
        # One flat listing: in sorted order, names that agree up to their first dot are neighbours.
        groups = groupby(self._listing(deep=True), lambda item: item[0].partition(".")[0])
        batches = chain(((stem, list(batch)) for stem, batch in groups), [("", [])])
        for (stem, batch), (following, _) in pairwise(batches):
            stats: dict[str, dict[str, Stat]] = {}
            for name, stat in batch:
                prefix, slash, base = name.rpartition("/")
                is_hidden = "/." in f"/{prefix}" or "//" in f"/{name}"
                if not is_hidden and not f"/{name}".startswith(avoided):
                    stats.setdefault(prefix + slash, {})[base] = stat
            for prefix, files in stats.items():
                below = {other.removeprefix(prefix) for other in stats if other.startswith(prefix)}
                if following.startswith(f"{stem}/") and stem.startswith(prefix):
                    below.add(stem.removeprefix(prefix))  # The folder x/ comes right after x.tar.
                folders = sorted({name.partition("/")[0] for name in below if name})
                yield Folder(prefix, list(files), folders, files)

    def list_root(self, prefix: str = "") -> Iterator[str]:
        return (name for name, _ in self._listing(prefix, deep=False))

    def _info(self, name: str) -> Stat:
        if self._is_s3:
            try:
                head = self._s3("head_object", Key=self._key(name))
            except PermissionError:  # The answer to a HEAD has no body to say why; a GET's does.
                self._retried(lambda: self._system.cat_file(self._path(name), start=0, end=1))
                raise
            return _stat({**head, "size": head["ContentLength"]})
        info = self._retried(lambda: self._system.info(self._path(name)))
        if info["type"] != "file":
            raise FileNotFoundError(name)
        return _stat(info)

    def stat(self, name: str) -> Stat | None:
        with self.storage_errors("read"), suppress(FileNotFoundError):
            return self._info(name)
        return None

    def is_absent(self, name: str) -> bool:
        return self.stat(name) is None

    def open(self, name: str) -> BinaryIO:
        def read_range(start: int, end: int) -> bytes:
            return bytes(
                self._retried(lambda: self._system.cat_file(self._path(name), start=start, end=end))
            )

        return io.BufferedReader(_RangeReader(read_range, self._info(name).size), _BLOCK)

    def create(self) -> None:
        """Do nothing, since a folder comes into being with its first file."""

    def publish(self, path: str, name: str) -> None:
        target = self._path(name)
        if self._is_s3:  # An object appears whole or not at all.
            import fsspec

            alive = fsspec.Callback(hooks={"beat": lambda *_, **__: heartbeat.beat()})
            self._retried(lambda: self._system.put_file(path, target, alive, chunksize=_PART))
        else:
            beside = self._path(os.path.basename(path))
            self._retried(lambda: self._system.makedirs(os.path.dirname(target), exist_ok=True))
            self._retried(lambda: self._system.put_file(path, beside))
            self._retried(lambda: self._system.mv(beside, target))
        os.unlink(path)

    def remove(self, name: str) -> None:
        with self.storage_errors(), suppress(FileNotFoundError):
            self._retried(lambda: self._system.rm_file(self._path(name)))

    def remove_empty_folder(self, name: str) -> None:
        """Do nothing, since a folder goes with its last file."""
