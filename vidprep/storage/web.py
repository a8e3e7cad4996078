"""The download of one file from a web server."""

import string
import time
from urllib.parse import quote, urlsplit

from vidprep import extras
from vidprep.errors import ReadError

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PAUSES = (0.1, 0.4, 1.6)
"""Seconds to wait before each further try."""


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def download(url: str) -> bytes:
    """Return a file's bytes, or raise ReadError. A fault that may pass gets further tries."""
    aiohttp = extras.load("aiohttp", extra="http", purpose="a web address")
    fsspec = extras.load("fsspec", extra="http", purpose="a web address")
    # A signature holds only for the exact spelling, so quote only what no URL may have.
    web = fsspec.filesystem("http", encoded=True, client_kwargs={"requote_redirect_url": False})
    exact = quote(url, safe=string.punctuation)
    kind = "unreadable"
    for pause in (*_PAUSES, None):
        try:
            return bytes(web.cat_file(exact))
        except FileNotFoundError:
            kind, why, may_pass = "missing", "404 Not Found", False
        except aiohttp.ClientResponseError as error:
            why, may_pass = f"{error.status} {error.message}", error.status in _PASSING_STATUSES
        except (aiohttp.ClientError, OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or type(error).__name__
            may_pass = not isinstance(error, ValueError)
        if pause is None or not may_pass:
            break
        time.sleep(pause)
    parts = urlsplit(url)  # Its query and its password are secrets.
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    raise ReadError(kind, f"cannot read {shown}: {why}")
