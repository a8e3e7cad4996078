"""The store for a folder in an object store, or at any other URL that fsspec can open."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, groupby, pairwise
from typing import Any, BinaryIO

from vidprep import heartbeat
from vidprep.errors import ReadError, StorageError, UsageError, cause
from vidprep.storage.connection import Connection, connection, error_code
from vidprep.storage.own_files import scratch_folder
from vidprep.storage.ranges import BLOCK, ranged_file
from vidprep.storage.store import Folder, FolderState, Stat, Store, warn_once
from vidprep.storage.web import download, is_web

_PART = 16 << 20
# These list a whole tree at once, and raise if they cannot. Others are listed folder by folder,
# since fsspec's own walk takes a folder that it cannot list for an empty one.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")
_TIME_KEYS = ("LastModified", "last_modified", "last_commit", "mtime", "updated", "modify")


def _stat(info: dict[str, Any]) -> Stat:
    stamp = next((info[key] for key in _TIME_KEYS if info.get(key)), 0)
    if isinstance(stamp, dict):  # Hugging Face gives the last commit.
        stamp = stamp["date"]
    if isinstance(stamp, str) and stamp[:14].isdecimal():  # FTP gives bare digits, in UTC.
        stamp = f"{stamp[:8]}T{stamp[8:]}Z"
    if isinstance(stamp, str):
        stamp = datetime.fromisoformat(stamp)
    seconds = stamp.timestamp() if isinstance(stamp, datetime) else stamp
    if not seconds and info.get("type") == "file":
        warn_once(
            "this storage gives no modification times, so a changed file shows only by its size"
        )
    # Whole seconds, since a listing and a request for one object differ in precision.
    return Stat(info.get("size", info.get("Size")) or 0, float(int(seconds)))


def _first_bytes(s3: Any, bucket: str, key: str, count: int) -> tuple[bytes, int]:
    """Return an S3 object's first `count` bytes and its size, from one request."""
    from fsspec.asyn import sync

    try:
        answer = s3.call_s3("get_object", Bucket=bucket, Key=key, Range=f"bytes=0-{count - 1}")
    except OSError as error:
        if error_code(error) != "InvalidRange":  # That is the answer for an empty object.
            raise
        return b"", 0
    size = int(answer.get("ContentRange", "").rpartition("/")[2] or answer["ContentLength"])
    return sync(s3.loop, _read_body, answer["Body"]), size


async def _read_body(body: Any) -> bytes:
    try:
        return bytes(await body.read())
    except Exception:  # noqa: BLE001 (the bytes are then asked for again, with s3fs's retries)
        return b""
    finally:
        body.close()


def _make_folders(path: str, system: Any) -> None:
    # Over sftp, `makedirs` fails if another worker makes one of the folders at the same moment.
    for _ in range(path.count("/")):
        with suppress(OSError):
            system.makedirs(path, exist_ok=True)
            return
    system.makedirs(path, exist_ok=True)


class RemoteStore(Store):
    def parent_and_name(self) -> tuple[Store, str]:
        # The query of a signed URL may contain a slash.
        path, mark, query = self.root.partition("?") if is_web(self.root) else (self.root, "", "")
        parent, _, name = path.rpartition("/")
        return RemoteStore(parent), name + mark + query

    @property
    def _remote(self) -> Connection:
        return connection(self.root, os.getpid())

    def _path(self, name: str) -> str:
        return f"{self._remote.path}/{name}"

    def _refuse_the_web(self) -> None:
        if is_web(self.root):
            raise UsageError(
                f"{self} is on a web server, which cannot be listed or written to; "
                "download or mount its files"
            )

    def _refuse_directory_bucket(self) -> None:
        if re.match(r"s3a?://[^/]*--x-s3(/|$)", self.root):
            raise UsageError(
                f"{self} is in an S3 directory bucket, which lists its files in no order; "
                "use a general purpose bucket"
            )

    def check_can_hold_a_corpus(self) -> None:
        self._refuse_the_web()
        self._refuse_directory_bucket()
        if self.root.startswith("hf://"):
            raise UsageError(
                f"{self} is on the Hugging Face Hub, which makes a commit of every write; "
                "write to a folder, and upload that with `hf upload-large-folder`"
            )

    @property
    def temporary_folder(self) -> str:
        return scratch_folder()

    def local_path(self, name: str) -> None:
        return None

    def _s3(self, operation: str, **arguments: Any) -> Any:
        bucket = self._path("").partition("/")[0]
        return self._remote.read(lambda s3: s3.call_s3(operation, Bucket=bucket, **arguments))

    def _key(self, name: str) -> str:
        return self._path(name).partition("/")[2]

    def _entries(self, folder: str) -> dict[str, dict[str, Any]]:
        """Return fsspec's info dictionary for each entry of one folder, keyed by base name."""
        self._refuse_the_web()
        path = self._path(folder).rstrip("/")
        found = self._remote.read(lambda system: system.ls(path or "/", detail=True))
        paths = {info["name"].rstrip("/"): info for info in found}
        return {entry.rpartition("/")[2]: paths[entry] for entry in sorted(paths) if entry != path}

    def _listing(self, prefix: str = "", *, deep: bool) -> Iterator[tuple[str, Stat]]:
        """Yield the names under the root that start with `prefix`, with stats, in key order."""
        self._refuse_the_web()
        self._refuse_directory_bucket()
        if self._remote.is_s3:
            yield from self._s3_listing(prefix, deep=deep)
            return
        found = {}
        with self.storage_errors("read"), suppress(FileNotFoundError):
            if deep:
                paths = self._remote.read(lambda fs: fs.find(self._remote.path, detail=True))
                found = {path.removeprefix(self._path("")): paths[path] for path in paths}
                found.pop(self._remote.path, None)
            else:
                found = self._entries("")
        yield from ((name, _stat(found[name])) for name in sorted(found) if name.startswith(prefix))

    def _s3_listing(self, prefix: str, *, deep: bool) -> Iterator[tuple[str, Stat]]:
        start = len(self._key(""))
        query = {"Prefix": self._key(prefix)}
        if not deep:
            query["Delimiter"] = "/"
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
        avoided = "//"  # No name starts with this.
        if avoid and avoid.root.startswith(self.root + "/"):
            avoided = avoid.root.removeprefix(self.root) + "/"
        is_flat = self._remote.scheme in _OBJECT_STORES
        return self._walk_flat(avoided) if is_flat else self._walk_folders(avoided)

    def _walk_folders(self, avoided: str) -> Iterator[Folder]:
        pending = [""]
        while pending:
            folder = self._list(pending.pop())
            below = (f"{folder.prefix}{name}/" for name in folder.folders if name[0] != ".")
            pending += sorted((name for name in below if f"/{name}" != avoided), reverse=True)
            yield folder

    def _list(self, prefix: str) -> Folder:
        folder = Folder(prefix)
        try:
            entries = self._entries(prefix)
        except (OSError, StorageError) as error:
            if prefix or isinstance(error, PermissionError):
                return Folder(prefix, error=cause(error))
            if isinstance(error, FileNotFoundError):  # No file has been written to it yet.
                return folder
            raise
        for name, info in entries.items():
            (folder.folders if info["type"] == "directory" else folder.files).append(name)
        # The listed size of a link is not that of its file.
        folder.stats = {name: _stat(e) for name, e in entries.items() if e["type"] == "file"}
        return folder

    def _walk_flat(self, avoided: str) -> Iterator[Folder]:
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
        self._refuse_the_web()
        if self._remote.is_s3:
            try:
                head = self._s3("head_object", Key=self._key(name))
            except PermissionError:  # The answer to a HEAD has no body to say why; a GET's does.
                self.read_range(name, 0, 1)
                raise
            return _stat({**head, "size": head["ContentLength"]})
        info = self._remote.read(lambda system: system.info(self._path(name)))
        if info["type"] != "file":
            raise FileNotFoundError(name)
        return _stat(info)

    def stat(self, name: str) -> Stat | None:
        with self.storage_errors("read"), suppress(FileNotFoundError):
            return self._info(name)
        return None

    def is_absent(self, name: str) -> bool:
        try:
            self._info(name)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def folder_state(self, name: str) -> FolderState:
        if self._remote.scheme in _OBJECT_STORES:
            return "filled"
        with suppress(OSError, StorageError):
            return "filled" if self._entries(name) else "empty"
        # Some back ends answer "not found" for a folder that is only forbidden.
        try:
            info = self._remote.read(lambda system: system.info(self._path(name)))
        except OSError as error:
            return "absent" if isinstance(error, FileNotFoundError) else "unreadable"
        return "absent" if info["type"] == "file" else "unreadable"

    def read_range(self, name: str, start: int, end: int) -> bytes:
        path = self._path(name)
        return bytes(self._remote.read(lambda system: system.cat_file(path, start=start, end=end)))

    def open(self, name: str, ahead: int = BLOCK) -> BinaryIO:
        if is_web(self.root):  # Many servers give neither a size nor a range.
            try:
                return io.BytesIO(download(f"{self.root}/{name}"))
            except ReadError as error:
                error_type = FileNotFoundError if error.kind == "missing" else OSError
                raise error_type(str(error)) from None
        if not self._remote.is_s3:
            return ranged_file(partial(self.read_range, name), self._info(name).size)
        bucket, _, key = self._path(name).partition("/")
        start, size = self._remote.read(lambda s3: _first_bytes(s3, bucket, key, ahead or 1))
        return ranged_file(partial(self.read_range, name), size, start)

    def publish(self, path: str, name: str) -> None:
        self._refuse_the_web()
        target, send = self._path(name), self._remote.write
        if self._remote.is_s3:
            import fsspec

            alive = fsspec.Callback(hooks={"beat": lambda *_, **__: heartbeat.beat()})
            send(lambda s3: s3.put_file(path, target, alive, chunksize=_PART))
        elif self._remote.scheme in _OBJECT_STORES:
            send(lambda system: system.put_file(path, target))
        else:  # Outside object stores an upload is not atomic, but a rename is.
            beside = self._path(os.path.basename(path))
            send(partial(_make_folders, os.path.dirname(target)))
            send(lambda system: system.put_file(path, beside))
            send(lambda system: system.mv(beside, target))
        os.unlink(path)

    def remove(self, name: str) -> None:
        with self.storage_errors("delete from"), suppress(FileNotFoundError):
            self._remote.write(lambda system: system.rm_file(self._path(name)))
