"""The download of one file from a web server."""

import string
import time
from urllib.parse import quote

from vidprep import extras
from vidprep.errors import ReadError
from vidprep.urls import shown_url, without_secrets_of

PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
"""HTTP statuses of faults that may be gone at the next try."""
PAUSES = (0.1, 0.4, 1.6)
"""Seconds to wait before each further try."""


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def download(url: str) -> bytes:
    """Return a file's bytes, or raise ReadError. A fault that may pass gets further tries."""
    aiohttp = extras.load("aiohttp", extra="http", purpose="a web address")
    fsspec = extras.load("fsspec", extra="http", purpose="a web address")
    # A signature holds only for the exact spelling, so quote only what no URL may have.
    client = {
        "requote_redirect_url": False,
        **fsspec.config.conf.get("http", {}).get("client_kwargs", {}),
    }
    web = fsspec.filesystem("http", encoded=True, client_kwargs=client)
    exact = quote(url, safe=string.punctuation)
    kind = "unreadable"
    for pause in (*PAUSES, None):
        try:
            return bytes(web.cat_file(exact))
        except FileNotFoundError:
            kind, why, may_pass = "missing", "404 Not Found", False
        except aiohttp.TooManyRedirects:
            why, may_pass = "it redirects without end", False
        except aiohttp.ClientResponseError as error:
            why, may_pass = f"{error.status} {error.message}", error.status in PASSING_STATUSES
        except ValueError:
            why, may_pass = "it is not a valid address", False
        except (aiohttp.ClientError, OSError) as error:
            why, may_pass = getattr(error, "strerror", None) or type(error).__name__, True
        if pause is None or not may_pass:
            break
        time.sleep(pause)
    raise ReadError(kind, f"cannot read {shown_url(url)}: {without_secrets_of(url, why)}")
