"""The download of one file from a web server."""

import string
import time
from urllib.parse import quote

from vidprep import extras
from vidprep.errors import ReadError
from vidprep.urls import shown_url, without_secrets_of

TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
"""HTTP statuses that are worth a retry."""
RETRY_PAUSES = (0.1, 0.4, 1.6)
"""Seconds to wait before each retry."""


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def download(url: str) -> bytes:
    """Return a file's bytes, or raise ReadError. Transient errors are retried."""
    aiohttp = extras.load("aiohttp", extra="http", purpose="a web address")
    fsspec = extras.load("fsspec", extra="http", purpose="a web address")
    # A signed URL is valid only as it is spelled, so only characters illegal in URLs are quoted.
    client = {
        "requote_redirect_url": False,
        **fsspec.config.conf.get("http", {}).get("client_kwargs", {}),
    }
    web = fsspec.filesystem("http", encoded=True, client_kwargs=client)
    exact = quote(url, safe=string.punctuation)
    kind = "unreadable"
    for pause in (*RETRY_PAUSES, None):
        try:
            return bytes(web.cat_file(exact))
        except FileNotFoundError:
            kind, why, is_transient = "missing", "404 Not Found", False
        except aiohttp.TooManyRedirects:
            why, is_transient = "too many redirects", False
        except aiohttp.ClientResponseError as error:
            why = f"{error.status} {error.message}"
            is_transient = error.status in TRANSIENT_STATUSES
        except ValueError:
            why, is_transient = "it is not a valid address", False
        except (aiohttp.ClientError, OSError) as error:
            why, is_transient = getattr(error, "strerror", None) or type(error).__name__, True
        if pause is None or not is_transient:
            break
        time.sleep(pause)
    raise ReadError(kind, f"cannot read {shown_url(url)}: {without_secrets_of(url, why)}")
