"""This module connects to a URL through fsspec, and puts what goes wrong into our own errors."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from vidprep import extras, heartbeat
from vidprep.errors import StorageError, UsageError, VidprepError, cause

T = TypeVar("T")
# s3fs raises PermissionError for these, as it does for one forbidden object.
_REFUSED_CREDENTIALS = (
    "ExpiredToken", "InvalidAccessKeyId", "InvalidSecurity", "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
)  # fmt: skip


def error_code(error: BaseException) -> str | None:
    """Return S3's own name for the cause of an error from s3fs."""
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None


def _lacks_credentials(error: BaseException) -> bool:
    return "Credential" in type(error).__name__ or "Profile" in type(error).__name__


class Connection:
    """A Connection sends the requests for one URL. Its back end retries those that may succeed."""

    def __init__(self, url: str, shown: str) -> None:
        self._url, self._shown, self.scheme = url, shown, url.partition("://")[0]
        self.is_s3 = self.scheme in ("s3", "s3a")
        self.system, path = self._open()
        self.path: str = path.rstrip("/")
        self._reader = self.system

    def _open(self, **options: Any) -> tuple[Any, str]:
        fsspec = extras.load("fsspec", extra="s3", purpose="a URL")
        if self.is_s3:
            extras.require("s3fs", extra="s3", purpose="an s3:// URL")
        # Without expand_info, Hugging Face's listings have no times.
        options |= {"expand_info": True} if self.scheme == "hf" else {}
        if self.scheme not in ("sftp", "ssh"):  # Those hand every option to paramiko.
            options["use_listings_cache"] = False
        try:
            system, path = fsspec.url_to_fs(self._url, **options)
        except (ValueError, ImportError, TypeError) as error:
            raise UsageError(f"cannot open {self.scheme}:// URLs: {error}") from None
        except Exception as error:  # noqa: BLE001 (some back ends connect at once)
            raise StorageError(f"cannot reach {self._shown}: {cause(error)}") from None
        return system, path

    def _send(self, request: Callable[[Any], T], system: Any) -> T:
        heartbeat.beat()
        try:
            return request(system)
        except (FileNotFoundError, PermissionError) as error:
            if error_code(error) in _REFUSED_CREDENTIALS:
                message = f"the credentials for {self._shown} are refused: {cause(error)}"
                raise _NoAccess(message) from None
            raise
        except VidprepError:
            raise
        except Exception as error:  # noqa: BLE001 (back ends share no base class)
            if _lacks_credentials(error):
                raise _NoAccess(f"no credentials for {self._shown}: {cause(error)}") from None
            raise StorageError(f"cannot reach {self._shown}: {cause(error)}") from None

    def write(self, request: Callable[[Any], T]) -> T:
        """Call `request` with the file system."""
        return self._send(request, self.system)

    def read(self, request: Callable[[Any], T]) -> T:
        """Send a request that changes nothing. One that S3 refuses is tried unsigned too."""
        try:
            return self._send(request, self._reader)
        except (_NoAccess, PermissionError):
            if self.is_s3:
                other = self._open(anon=True)[0] if self._reader is self.system else self.system
                with suppress(StorageError, PermissionError):
                    result = self._send(request, other)
                    self._reader = other
                    return result
            raise


class _NoAccess(StorageError):
    """The credentials are missing or refused."""


def connection_to(url: str, shown: str) -> Connection:
    # A forked process, such as a DataLoader's worker, cannot use its parent's sockets and threads.
    return _connection(url, shown, os.getpid())


@cache
def _connection(url: str, shown: str, pid: int) -> Connection:
    return Connection(url, shown)
