"""The connection to an fsspec back end, with its credentials, retries and errors."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from vidprep import extras, heartbeat
from vidprep.errors import StorageError, UsageError, VidprepError, cause
from vidprep.storage.store import REQUESTS_AT_ONCE
from vidprep.storage.web import RETRY_PAUSES, TRANSIENT_STATUSES
from vidprep.urls import shown_url, without_secrets_of

T = TypeVar("T")
# s3fs raises PermissionError for these, as it does for one forbidden object.
_REFUSED_CREDENTIALS = (
    "ExpiredToken", "InvalidAccessKeyId", "InvalidSecurity", "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
)  # fmt: skip


def _s3_response(error: BaseException) -> dict[str, Any]:
    response = getattr(error.__cause__, "response", None)
    return response if isinstance(response, dict) else {}


def error_code(error: BaseException) -> str | None:
    """Return the S3 error code, such as `ExpiredToken`, behind an s3fs exception, or None."""
    code: str | None = _s3_response(error).get("Error", {}).get("Code")
    return code


def _with_retries(request: Callable[[Any], T], system: Any) -> T:
    """Send a read-only request, and retry if S3 is busy, as s3fs gives up on a 429 too soon."""
    for pause in RETRY_PAUSES:
        try:
            return request(system)
        except OSError as error:
            status = _s3_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode")
            if status not in TRANSIENT_STATUSES:
                raise
        time.sleep(pause)
    return request(system)


def _lacks_credentials(error: BaseException) -> bool:
    # By class name, since each cloud's SDK has its own classes and may not be installed.
    return "Credential" in type(error).__name__ or "Profile" in type(error).__name__


class Connection:
    """The fsspec file system for one URL. The back end does most retries itself."""

    def __init__(self, url: str) -> None:
        self._url, self._shown, self.scheme = url, shown_url(url), url.partition("://")[0]
        self.is_s3 = self.scheme in ("s3", "s3a")
        self.system, path = self._open()
        self.path: str = path.rstrip("/")
        self._reader = self.system

    def _cause(self, error: Exception) -> str:
        return without_secrets_of(self._url, cause(error))

    def _open(self, **options: Any) -> tuple[Any, str]:
        fsspec = extras.load("fsspec", extra="s3", purpose="a URL")
        if self.is_s3:
            extras.require("s3fs", extra="s3", purpose="an s3:// URL")
            configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"max_pool_connections": REQUESTS_AT_ONCE, **configured}
        if self.scheme == "hf":  # Otherwise Hugging Face's listings have no times.
            options["expand_info"] = True
        if self.scheme not in ("sftp", "ssh"):  # sftp passes unknown options on to paramiko.
            options["use_listings_cache"] = False
        try:
            system, path = fsspec.url_to_fs(self._url, **options)
        except (ValueError, ImportError, TypeError) as error:
            raise UsageError(f"cannot open {self.scheme}:// URLs: {self._cause(error)}") from None
        except Exception as error:  # noqa: BLE001 (some back ends connect at once)
            raise StorageError(f"cannot reach {self._shown}: {self._cause(error)}") from None
        return system, path

    def _send(self, request: Callable[[Any], T], system: Any) -> T:
        heartbeat.beat()
        try:
            return request(system)
        except (FileNotFoundError, PermissionError) as error:
            if error_code(error) in _REFUSED_CREDENTIALS:
                message = f"the credentials for {self._shown} are refused: {self._cause(error)}"
                raise _NoAccess(message) from None
            error.strerror = self._cause(error)
            error.args, error.filename = (error.strerror,), None
            raise
        except VidprepError:
            raise
        except Exception as error:  # noqa: BLE001 (back ends share no base class)
            if _lacks_credentials(error):
                raise _NoAccess(f"no credentials for {self._shown}: {self._cause(error)}") from None
            raise StorageError(f"cannot reach {self._shown}: {self._cause(error)}") from None

    def write(self, request: Callable[[Any], T]) -> T:
        """Call `request` with the file system that has credentials, and translate its errors."""
        return self._send(request, self.system)

    def read(self, request: Callable[[Any], T]) -> T:
        """Call a read-only `request` with the file system. If S3 refuses, try it unsigned too."""
        request = partial(_with_retries, request)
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
    """Error for credentials that are missing or refused."""


@cache
def connection(url: str, pid: int) -> Connection:
    """Return the connection to `url`, cached by `pid` since a fork cannot use its parent's."""
    return Connection(url)
